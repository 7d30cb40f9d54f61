/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's side of a broker in an enclave. broker->enclave is NULL for any other. */
#pragma once

#include "agent/secret/settings.h"
#include "policy-compiler/policy.h"
#include "schemas/broker.pb-c.h"

struct supervisor;

/* Where the policy's secrets are kept, or NULL if that is this host. */
const Corpoclaw__EnclaveLink *enclave_link_for(const struct secret_sources *sources,
                                               const struct policy *policy);
/* `source` is NULL for a user's file. A sandbox has one broker, so its secrets are in one place. */
int enclave_check_secret(const struct supervisor *supervisor, const Corpoclaw__SecretSource *source,
                         const char *from_file, struct error *err);
int enclave_check_terms(const Terms__Terms *terms, struct error *err);

/* Whether it would follow the plan. It fetches any new secret for that. */
int enclave_try_plan(struct supervisor *supervisor, Broker__Plan *plan, struct error *err);
/* `caveats` ends with NULL. The caller frees the text. */
int enclave_mint(struct supervisor *supervisor, const char *const *caveats, char **out,
                 struct error *err);
/* -EKEYREJECTED if it was not minted for this sandbox. */
int enclave_verify(struct supervisor *supervisor, const char *token, struct error *err);
/* -EKEYREJECTED if it has no evidence. Whatever the result, the caller frees *out. */
int enclave_challenge(struct supervisor *supervisor, ProtobufCBinaryData challenge,
                      Broker__Reply **out, struct error *err);
/* For its reports of the types `reply`, `lost` and `custody`. */
int enclave_take_report(struct supervisor *supervisor, const Broker__Report *report,
                        struct error *err);

/* attest.c. Once the first plan is answered: judges its evidence, and names the mechanism. */
int enclave_attest(struct supervisor *supervisor, struct error *err);
