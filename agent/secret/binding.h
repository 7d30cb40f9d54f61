/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a policy's rule sends one of the operator's secrets where the operator has bound it. */
#pragma once

#include "agent/secret/settings.h"
#include "policy-compiler/requests.h"

/*
 * The entry that a rule means by the name `secret`, or else by `from_file`. *out is NULL for a file
 * that no entry binds to the rule's name, which is then the caller's own affair. Fails if the rule
 * could lead the secret to another port or address.
 */
int secret_binding_find(const struct secret_sources *sources, const struct egress_rule *rule,
                        const char *secret, const char *from_file,
                        const Corpoclaw__SecretSource **out, struct error *err);
/* For what that has found. Narrows `terms`, a copy, to the entry's requests, or its SSH logins. */
int secret_binding_narrow(const Corpoclaw__SecretSource *source, struct arena *arena,
                          Terms__Terms *terms, struct error *err);
