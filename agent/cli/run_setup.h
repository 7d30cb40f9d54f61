/* SPDX-License-Identifier: Apache-2.0 */
/* `run --setup` and `--setup-profile`. */
#pragma once

#include "agent/loader/policy_input.h"
#include "base/strings.h"

struct run_setup {
	struct strings scripts;
	struct strings profiles;
};

/* Adds the phase `setup` to the input, if any was given, and empties `setup`. */
int run_setup_add(struct run_setup *setup, Corpoclaw__PolicyInput *input, struct error *err);
