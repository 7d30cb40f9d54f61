/* SPDX-License-Identifier: Apache-2.0 */
/* Well-known hosts that strangers use too. A host that is not listed may be one all the same. */
#pragma once

#include <stdbool.h>

/* How an account of anyone's takes data in there, as in "anyone can push a repository"; or NULL. */
const char *host_upload_risk(const char *name);
/* Whether it serves what anyone has published. */
bool host_serves_strangers(const char *name);
