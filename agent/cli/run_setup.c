/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/run_setup.h"

int run_setup_add(struct run_setup *setup, Corpoclaw__PolicyInput *input, struct error *err)
{
	_cleanup_(strings_free) struct strings scripts = setup->scripts, profiles = setup->profiles;
	_cleanup_buffer_ struct buffer script = {};
	json_auto_t *extends = json_array();
	json_t *keys;

	*setup = (struct run_setup){};
	/* Nothing would end the phase, and its hosts would stay open. */
	if (!scripts.count && profiles.count)
		return error_set(err, EINVAL, "--setup-profile goes with --setup");
	if (!scripts.count)
		return 0;
	for (size_t i = 0; i < scripts.count; i++) {
		if (!*scripts.items[i])
			return error_set(err, EINVAL, "--setup is empty");
		buffer_printf(&script, "%s%s", i ? "\n" : "", scripts.items[i]);
	}
	for (size_t i = 0; i < profiles.count; i++)
		if (json_array_append_new(extends, json_string(profiles.items[i])) < 0)
			return error_set(err, EINVAL, "--setup-profile is not UTF-8");
	keys = json_pack("{s[{ss ss sO}]}", "phases", "name", "setup", "run", script.data,
	                 "extends", extends);
	if (!keys)
		return error_set(err, EINVAL, "--setup is not UTF-8");
	policy_input_add(input, keys);
	return 0;
}
