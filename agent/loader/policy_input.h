/* SPDX-License-Identifier: Apache-2.0 */
/* A policy as the agent wants it: the text of each of its files, read with the caller's rights. */
#pragma once

#include <jansson.h>

#include "policy-compiler/policy.h"
#include "schemas/api.pb-c.h"

/*
 * Compiles input->path with input->profiles, a list that ends with NULL, and adds every file that
 * this reads to input->sources. Those live until the process exits.
 */
int policy_input_gather(Corpoclaw__PolicyInput *input, struct policy **out, struct error *err);

/* Takes `keys`, a policy without `version`, to be applied after the input's file. */
void policy_input_add_as(Corpoclaw__PolicyInput *input, const char *label, json_t *keys);
#define policy_input_add(input, keys) policy_input_add_as(input, "the command line", keys)
/* Gives the loader the input's additions. The caller frees the list after use. */
struct policy_addition *policy_input_additions(const Corpoclaw__PolicyInput *input,
                                               struct policy_loader *loader);
