/* SPDX-License-Identifier: Apache-2.0 */
/* One value on trial against one schema: what the validator's files share. */
#pragma once

#include <stdint.h>

#include "policy-compiler/json/schema.h"

struct trial {
	const json_t *root;
	struct buffer path; /* to the value at hand */
	struct error *err;
	int64_t steps;
	int depth;
	int doubts; /* how many `anyOf`, `not` and the like are open: a miss in them is no news */
	int halt;   /* an error that no `not` may turn into a fit */
	struct compiled *patterns;
	size_t pattern_count;
};

/* Both return false. */
bool trial_miss(struct trial *trial, const char *format, ...) _printf_(2, 3);
bool trial_halt(struct trial *trial, int code, const char *format, ...) _printf_(3, 4);
/* False once the trial has halted. */
bool trial_spend(struct trial *trial, size_t steps);
bool trial_matches(struct trial *trial, const char *pattern, size_t pattern_size, const char *text,
                   size_t size);
/* `seen`, unless it is NULL, has a flag for each member, set where a keyword has looked at it. */
bool trial_fits(struct trial *trial, const json_t *schema, const json_t *value, bool *seen);
/* The same, where a miss is only an answer, and then marks nothing as seen. */
bool trial_ask(struct trial *trial, const json_t *schema, const json_t *value, bool *seen);
/* Against `minNOUN` and `maxNOUN`. */
bool trial_count(struct trial *trial, const json_t *schema, const char *least, const char *most,
                 size_t count, const char *noun);

/* schema_scalars.c: type, const, enum, and the keywords for numbers and strings. */
bool trial_fits_alone(struct trial *trial, const json_t *schema, const json_t *value);
/* schema_members.c: these come after every keyword that may set `seen`. */
bool trial_fits_array(struct trial *trial, const json_t *schema, const json_t *array, bool *seen);
bool trial_fits_object(struct trial *trial, const json_t *schema, const json_t *object, bool *seen);
