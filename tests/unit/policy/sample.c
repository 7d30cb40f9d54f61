/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/policy/sample.h"

#include "base/text.h"
#include "policy-compiler/intersect.h"

static int read_from_memory(void *context, const char *path, struct buffer *out)
{
	for (const char *const *file = context; *file; file += 2) {
		if (!strcmp(file[0], path)) {
			buffer_append(out, file[1], strlen(file[1]));
			return 0;
		}
	}
	return -ENOENT;
}

struct policy *sample_try(const char *const *files, struct error *err)
{
	struct policy_loader loader = { .read = read_from_memory,
		                        .context = (void *)files,
		                        .profile_dir = "/profiles" };
	struct policy *policy = NULL;

	policy_compile(&loader, files[0], NULL, &policy, err);
	return policy;
}

struct policy *sample_compile_files(const char *const *files)
{
	struct error err;
	struct policy *policy = sample_try(files, &err);

	if (!policy)
		cr_assert_fail("%s, in:\n%.2000s", err.message, files[1]);
	return policy;
}

struct policy *sample_compile(const char *text)
{
	return sample_compile_files(FILES("p.yaml", text));
}

struct policy *sample_under(const char *asked, const char *bound)
{
	struct policy *policy = sample_compile(asked);
	struct error err;

	cr_assert_eq(policy_intersect(&policy, sample_compile(bound), "the ceiling", &err), 0, "%s",
	             err.message);
	return policy;
}

bool sample_is(const struct policy *policy, const char *text)
{
	_cleanup_policy_ struct policy *other = sample_compile(text);

	return !strcmp(policy->digest_text, other->digest_text);
}

bool sample_means_the_same(const char *first, const char *second)
{
	_cleanup_policy_ struct policy *policy = sample_compile(first);

	return sample_is(policy, second);
}

void sample_expect_error(const char *const *files, const char *place, const char *cause)
{
	struct error err = {};
	_cleanup_policy_ struct policy *policy = sample_try(files, &err);

	cr_expect(!policy && text_starts_with(err.message, place) && strstr(err.message, cause),
	          "wanted '%s ...%s', got '%s' for:\n%.200s", place, cause, err.message, files[1]);
}

uint32_t sample_random(uint64_t *state, uint32_t bound)
{
	*state = *state * 6364136223846793005u + 1442695040888963407u;
	return (*state >> 33) % bound;
}
