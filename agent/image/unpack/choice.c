/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/choice.h"

#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

const char *choice_architecture(void)
{
#if defined(__x86_64__)
	return "amd64";
#elif defined(__aarch64__)
	return "arm64";
#else
#error "add this architecture's name, as OCI spells it"
#endif
}

static bool is_unset_or(const char *value, const char *wanted)
{
	return !*value || !strcmp(value, wanted);
}

bool choice_runs_here(const json_t *platform)
{
	return is_unset_or(json_member_text(platform, "os"), "linux") &&
	       is_unset_or(json_member_text(platform, "architecture"), choice_architecture());
}

/* Variants above the base one need CPU features that this machine may lack. */
static bool is_base_variant(const json_t *entry)
{
	const char *variant = json_member_text(json_object_get(entry, "platform"), "variant");

	return is_unset_or(variant, "v1") || !strcmp(variant, "v8");
}

static json_t *names_of(const json_t *entry)
{
	static const char *const keys[] = { "io.containerd.image.name",
		                            "org.opencontainers.image.ref.name" };
	json_t *names = json_array();

	json_array_extend(names, json_object_get(entry, "RepoTags"));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		json_array_append(names,
		                  json_object_get(json_object_get(entry, "annotations"), keys[i]));
	return names;
}

/* "12" and "debian:12" both name REGISTRY/library/debian:12. */
static bool has_name(const json_t *names, const char *wanted)
{
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";
		size_t start = strlen(name) - MIN(strlen(name), strlen(wanted));

		if (!strcmp(name + start, wanted) && (!start || strchr("/:", name[start - 1])))
			return true;
	}
	return false;
}

static void describe(struct buffer *out, const json_t *entry, const json_t *names)
{
	const json_t *platform = json_object_get(entry, "platform");
	const char *name = json_string_value(json_array_get(names, 0));

	buffer_printf(out, "%s%s", out->size ? ", " : "",
	              name
	                      ?: platform ? ""
	                                  : "one without a name");
	if (platform)
		buffer_printf(out, "%s%s/%s", name ? " for " : "", json_member_text(platform, "os"),
		              json_member_text(platform, "architecture"));
}

/* Whether the two are different images, rather than two names or two variants of one. */
static bool are_rivals(const json_t *a, const json_t *b)
{
	json_auto_t *a_names = names_of(a), *b_names = names_of(b);

	if (json_equal(json_object_get(a, "digest"), json_object_get(b, "digest")))
		return false;
	return !json_object_get(a, "platform") || !json_equal(a_names, b_names);
}

int choice_pick(json_t *list, const char *name, json_t **picked, struct error *err)
{
	_cleanup_buffer_ struct buffer offered = {};
	bool ambiguous = false;
	json_t *entry;
	size_t i;

	*picked = NULL;
	json_array_foreach(list, i, entry) {
		json_auto_t *names = names_of(entry);

		describe(&offered, entry, names);
		if ((*name && !has_name(names, name)) ||
		    !choice_runs_here(json_object_get(entry, "platform")))
			continue;
		ambiguous = ambiguous || (*picked && are_rivals(*picked, entry));
		if (!*picked || (!is_base_variant(*picked) && is_base_variant(entry)))
			*picked = entry;
	}
	if (!offered.size)
		return error_set(err, EINVAL, "it lists no image");
	if (ambiguous)
		return error_set(err, EINVAL, "it holds several images; add :NAME for one of %s",
		                 offered.data);
	if (!*picked)
		return error_set(err, EINVAL, "it has no image %s%sfor linux/%s, only %s", name,
		                 *name ? " " : "", choice_architecture(), offered.data);
	return 0;
}
