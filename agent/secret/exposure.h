/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a sandbox has a secret anyway, which would make brokering it a pretence. */
#pragma once

#include "agent/secret/fetch.h"

struct supervisor;

/* Once the sandbox's root is built. `written` is the file's path as it was named, or "". */
int secret_check_exposure(const struct supervisor *supervisor, const char *written,
                          const struct fetched_secret *secret, struct error *err);
