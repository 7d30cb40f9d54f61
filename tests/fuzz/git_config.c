/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/workspace/gitconfig.h"
#include "agent/workspace/holds.h"

static void check_setting(void *context, const struct git_setting *setting)
{
	if (!*setting->section || !*setting->name)
		abort();
	*(bool *)context |= !strcmp(setting->section, "alias") || !strcmp(setting->name, "pager");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct buffer text = { .data = (char *)data, .size = size };
	bool runs_something = false;
	bool good = git_config_parse(text.data, size, check_setting, &runs_something);

	if (git_config_change_is_harmless(&(struct buffer){}, &text) && (!good || runs_something))
		abort();
	text_looks_like_policy(text.data, size);
	return 0;
}
