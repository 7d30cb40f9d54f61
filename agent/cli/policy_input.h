/* SPDX-License-Identifier: Apache-2.0 */
/* A policy as the agent wants it: the text of each of its files, read with the caller's rights. */
#pragma once

#include "policy-compiler/policy.h"
#include "schemas/api.pb-c.h"

/*
 * Compiles input->path with input->profiles, a list that ends with NULL, and adds every file that
 * this reads to input->sources. Those live until the process exits.
 */
int policy_input_gather(Corpoclaw__PolicyInput *input, struct policy **out, struct error *err);
