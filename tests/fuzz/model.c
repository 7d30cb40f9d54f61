/* SPDX-License-Identifier: Apache-2.0 */
/* A model's name, and its manifest: whole, and as the last layer of a sound one. */
#include <stdint.h>

#include "tests/fuzz/model_invariants.h"

#define BLOB                                                                                \
	"{\"mediaType\": \"application/vnd.ollama.image.model\", \"size\": 1, \"digest\": " \
	"\"sha256:"                                                                         \
	"0000000000000000000000000000000000000000000000000000000000000000\"}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup((const char *)data, size);
	_cleanup_free_ char *framed = xasprintf(
		"{\"schemaVersion\": 2, \"config\": " BLOB ", \"layers\": [" BLOB ", %s]}", text);

	model_name_check(text);
	model_manifest_check((const char *)data, size);
	model_manifest_check(framed, strlen(framed));
	return 0;
}
