/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/refusal.h"

#include <stdarg.h>
#include <stdio.h>

bool refusal_deny(struct refusal *refusal, unsigned int status, const char *reason,
                  const char *format, ...)
{
	va_list arguments;

	if (refusal->status)
		return false;
	*refusal = (struct refusal){ .status = status, .reason = reason, .denied = true };
	va_start(arguments, format);
	vsnprintf(refusal->text, sizeof(refusal->text), format, arguments);
	va_end(arguments);
	return false;
}

bool refusal_fail(struct refusal *refusal, unsigned int status, const char *reason,
                  const char *format, ...)
{
	va_list arguments;

	if (refusal->status)
		return false;
	*refusal = (struct refusal){ .status = status, .reason = reason };
	va_start(arguments, format);
	vsnprintf(refusal->text, sizeof(refusal->text), format, arguments);
	va_end(arguments);
	return false;
}
