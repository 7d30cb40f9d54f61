/* SPDX-License-Identifier: Apache-2.0 */
/* For each line "[SCHEMA, VALUE]" prints the validator's verdict and the value's canonical form. */
#include "policy-compiler/json/schema.h"

static const char *verdict(const json_t *schema, const json_t *value)
{
	struct schema_fault fault;
	int r;

	if (!schema_is_sound(schema, false, &fault))
		return "unsound";
	r = schema_validate(schema, value, NULL);
	if (r == -E2BIG)
		return "unknown";
	return r ? "misses" : "fits";
}

int main(void)
{
	_cleanup_free_ char *line = NULL;
	size_t capacity = 0;
	ssize_t size;

	while ((size = getline(&line, &capacity, stdin)) > 0) {
		json_auto_t *pair = json_read(line, size, NULL);
		_cleanup_buffer_ struct buffer text = {};

		if (json_array_size(pair) != 2) {
			puts("unread null");
			continue;
		}
		json_write_canonical(&text, json_array_get(pair, 1));
		printf("%s %s\n", verdict(json_array_get(pair, 0), json_array_get(pair, 1)),
		       text.data);
	}
	return 0;
}
