/* SPDX-License-Identifier: Apache-2.0 */
/*
 * JSON Schema 2020-12, with the spellings of draft 7 that do not clash with it. A `$ref` leads only
 * into its own schema, by a JSON pointer.
 */
#pragma once

#include "policy-compiler/json/text.h"

#define SCHEMA_DEPTH_MAX 256
#define SCHEMA_STEPS_MAX 8000000

struct schema_fault {
	const json_t *where; /* the value in the schema that is wrong */
	struct error why;
};

/*
 * Whether every keyword can be held. With `strict`, one that would be ignored is a fault too: a
 * misspelt one, or `format`.
 */
bool schema_is_sound(const json_t *schema, bool strict, struct schema_fault *fault);

/*
 * 0 if the value fits, -EINVAL if not, and -E2BIG if that cannot be told within the limits. A key
 * that differs from one of `properties` only in letter case never fits. The schema must be sound.
 */
int schema_validate(const json_t *schema, const json_t *value, struct error *err);

/* NULL if the reference leads nowhere. */
const json_t *schema_resolve(const json_t *root, const char *reference);
