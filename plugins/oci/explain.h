/* SPDX-License-Identifier: Apache-2.0 */
/* From our errors to the plugin interface's. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "plugins/plugin.h"

/* Gives `result` back. If it is negative, `err` becomes the message. */
static inline int explain(struct corpoclaw_message *message, int result, const struct error *err)
{
	if (result < 0)
		snprintf(message->text, sizeof(message->text), "%s", err->message);
	return result;
}
