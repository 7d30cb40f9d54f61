/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/model_invariants.h"
#include "tests/unit/policy/sample.h"

static char *make_manifest(size_t layers, size_t kinds, const char *size)
{
	struct buffer text = {};

	buffer_printf(&text,
	              "{\"schemaVersion\": 2, \"config\": {\"digest\": \"sha256:%064x\", \"size\": "
	              "1}, \"layers\": [",
	              0);
	for (size_t i = 0; i < layers; i++)
		buffer_printf(&text,
		              "%s{\"mediaType\": \"application/vnd.ollama.image.model\", "
		              "\"digest\": \"sha256:%064zx\", \"size\": %s}",
		              i ? "," : "", i % kinds, size);
	buffer_printf(&text, "]}");
	return buffer_take(&text);
}

static size_t count_blobs(size_t layers, size_t kinds, const char *size)
{
	_cleanup_free_ char *text = make_manifest(layers, kinds, size);

	return model_manifest_check(text, strlen(text));
}

Test(model, a_manifest_gives_each_blob_once_within_the_limits)
{
	static const char *const bad_sizes[] = { "2", "-1", "1.0", "\"1\"", "1, \"size\": 1" };

	cr_expect_eq(count_blobs(9, 3, "1"), 3);
	cr_expect_eq(count_blobs(MODEL_BLOBS_MAX, SIZE_MAX, "1"), MODEL_BLOBS_MAX);
	cr_expect_eq(count_blobs(MODEL_BLOBS_MAX + 1, SIZE_MAX, "1"), 0);
	cr_expect_eq(count_blobs(0, 1, "1"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad_sizes); i++)
		cr_expect_eq(count_blobs(2, 2, bad_sizes[i]), 0, "%s", bad_sizes[i]);
}

Test(model, names_are_ollamas)
{
	static const char *const cases[][3] = {
		{ "m", "m:latest", "manifests/registry.ollama.ai/library/m/latest" },
		{ "Registry.Ollama.AI/Library/m3.2:Q4_K", "m3.2:Q4_K",
		  "manifests/registry.ollama.ai/library/m3.2/Q4_K" },
		{ "me/m", "me/m:latest", "manifests/registry.ollama.ai/me/m/latest" },
		{ "h:5000/library/m", "h:5000/library/m:latest",
		  "manifests/h:5000/library/m/latest" },
	};
	static const char *const bad[] = { "",     "m:",      "/m",  "../m",          "a.b/m",
		                           "m:..", "a/b/c/d", "m@1", "https://h/a/m", "m:a:b" };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *path = NULL;
		struct model_name name;

		cr_assert_eq(model_parse_name(cases[i][0], &name, NULL), 0);
		path = model_layout_manifest(&name);
		cr_expect_str_eq(name.text, cases[i][1]);
		cr_expect_str_eq(path, cases[i][2]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_expect_not(model_name_check(bad[i]), "%s", bad[i]);
}

Test(model, damaged_names_and_manifests_are_refused_or_sound)
{
	static const char bytes[] = "aF0./:@-_\"{}[], \xff";
	size_t names = 0, manifests = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 3000; round++) {
		_cleanup_free_ char *manifest = make_manifest(3, 3, "1");
		char name[] = "h.example:1/library/m.1:t";
		size_t size = strlen(manifest);

		for (uint32_t left = 1 + sample_random(&seed, 3); left; left--) {
			name[sample_random(&seed, sizeof(name) - 1)] = SAMPLE_PICK(&seed, bytes);
			manifest[sample_random(&seed, size)] = SAMPLE_PICK(&seed, bytes);
		}
		names += model_name_check(name);
		manifests += model_manifest_check(manifest, size) != 0;
	}
	cr_expect(names > 100 && names < 2900 && manifests > 100 && manifests < 2900);
}
