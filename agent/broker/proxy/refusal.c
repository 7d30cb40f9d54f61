/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/refusal.h"

#include <stdarg.h>
#include <stdio.h>

bool refusal_set(struct refusal *refusal, bool denied, unsigned int status, const char *reason,
                 const char *format, ...)
{
	va_list arguments;

	if (refusal->status)
		return false;
	*refusal = (struct refusal){ .status = status, .reason = reason, .denied = denied };
	va_start(arguments, format);
	vsnprintf(refusal->text, sizeof(refusal->text), format, arguments);
	va_end(arguments);
	return false;
}
