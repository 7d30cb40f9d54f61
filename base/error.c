/* SPDX-License-Identifier: Apache-2.0 */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
	size_t used = strlen(err->message);
	size_t length = strnlen(text, sizeof(err->message) - used - 1);

	memcpy(err->message + used, text, length);
	err->message[used + length] = '\0';
}

static void append_cause(struct error *err, const char *cause)
{
	append(err, ": ");
	append(err, cause);
}

void error_format(struct error *err, int cause, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return;
	va_start(arguments, format);
	vsnprintf(err->message, sizeof(err->message), format, arguments);
	va_end(arguments);
	if (cause)
		append_cause(err, strerror(cause));
}

void error_prepend(struct error *err, const char *format, ...)
{
	struct error inner;
	va_list arguments;

	if (!err)
		return;
	inner = *err;
	va_start(arguments, format);
	vsnprintf(err->message, sizeof(err->message), format, arguments);
	va_end(arguments);
	append_cause(err, inner.message);
}
