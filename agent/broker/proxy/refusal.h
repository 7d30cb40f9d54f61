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

/* Keeps a refusal that stands already, and returns false. */
bool refusal_set(struct refusal *refusal, bool denied, unsigned int status, const char *reason,
                 const char *format, ...) _printf_(5, 6);
#define refusal_deny(refusal, ...) refusal_set(refusal, true, __VA_ARGS__)
#define refusal_fail(refusal, ...) refusal_set(refusal, false, __VA_ARGS__)
