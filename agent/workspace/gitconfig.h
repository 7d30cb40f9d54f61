/* SPDX-License-Identifier: Apache-2.0 */
/* Reading git's configuration files well enough to tell whether a change can run a command. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define GIT_CONFIG_MAX (4u << 20)

struct git_setting {
	const char *section;    /* lower case */
	const char *subsection; /* or NULL */
	const char *name;       /* lower case */
	const char *value;      /* NULL for a name on its own */
};

/* Calls `visit` for each setting in order. False for a file that git might read otherwise. */
bool git_config_parse(const char *text, size_t size,
                      void (*visit)(void *context, const struct git_setting *setting),
                      void *context);

/* True when both files parse and differ only in settings that are known to run nothing. */
bool git_config_change_is_harmless(const struct buffer *old, const struct buffer *new);
