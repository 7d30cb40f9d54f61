/* SPDX-License-Identifier: Apache-2.0 */
/* Choosing a runtime for a policy, and loading its plugin. */
#pragma once

#include "plugins/plugin.h"
#include "policy-compiler/policy.h"

#define RUNTIME_AUTO "auto"

/* The names that --runtime takes, whether or not their plugins are installed. NULL-terminated. */
extern const char *const runtime_names[];

struct runtime_choice {
	const struct corpoclaw_plugin *plugin;
	const char *preferred; /* set when `auto` wanted another that is not available */
};

int runtime_choose(const char *lib_dir, const char *requested, const struct policy *policy,
                   struct runtime_choice *out, struct error *err);
/* The plugin stays loaded. On success `err` says what the probe found. */
int runtime_load(const char *lib_dir, const char *name, const struct corpoclaw_plugin **out,
                 struct error *err);
