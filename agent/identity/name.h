/* SPDX-License-Identifier: Apache-2.0 */
/* SPIFFE IDs: spiffe://TRUST_DOMAIN/tenant/TENANT/task/TASK/sandbox/ID. */
#pragma once

#include "base/error.h"

#define SPIFFE_SCHEME "spiffe://"
#define TRUST_DOMAIN_DEFAULT "corpoclaw.internal"
#define TRUST_DOMAIN_MAX 200 /* it names a file */

/* Different names give different IDs. An empty one is left out. The caller frees it. */
char *spiffe_id_of(const char *trust_domain, const char *tenant, const char *task,
                   const char *sandbox);
/* Takes a name in any letter case, with or without the scheme. */
int spiffe_parse_trust_domain(const char *text, char **out, struct error *err);
