/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdbool.h>

#include "base/macro.h"

/* Why a request is not served. It stands once `status` is set. */
struct refusal {
	unsigned int status;
	const char *reason; /* a word for the log */
	bool denied;        /* else it was allowed, and has failed */
	char text[400];
};

/* Each keeps a refusal that stands already, and returns false. */
bool refusal_deny(struct refusal *refusal, unsigned int status, const char *reason,
                  const char *format, ...) _printf_(4, 5);
bool refusal_fail(struct refusal *refusal, unsigned int status, const char *reason,
                  const char *format, ...) _printf_(4, 5);
