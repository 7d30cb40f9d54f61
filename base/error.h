/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Functions return a negative errno. Those whose failure a person will read also fill in a
 * struct error, and each caller on the way up may put its own context in front. `err` may be NULL.
 */
#pragma once

#include <errno.h>

#include "base/macro.h"

struct error {
	char message[2048];
};

void error_format(struct error *err, int cause, const char *format, ...) _printf_(3, 4);
void error_prepend(struct error *err, const char *format, ...) _printf_(2, 3);

static inline int error_negative(int code)
{
	if (code > 0)
		return -code;
	return code < 0 ? code : -EIO;
}

/* Each evaluates to the negative form of `code`, which may have either sign. */

/* "message" */
#define error_set(err, code, ...)                  \
	({                                         \
		int code_ = error_negative(code);  \
		error_format(err, 0, __VA_ARGS__); \
		code_;                             \
	})

/* "message: strerror(code)" */
#define error_errno(err, code, ...)                     \
	({                                              \
		int code_ = error_negative(code);       \
		error_format(err, -code_, __VA_ARGS__); \
		code_;                                  \
	})

/* "context: the message so far" */
#define error_wrap(err, code, ...)                \
	({                                        \
		int code_ = error_negative(code); \
		error_prepend(err, __VA_ARGS__);  \
		code_;                            \
	})
