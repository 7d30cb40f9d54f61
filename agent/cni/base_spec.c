/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/base_spec.h"

#include <string.h>

#include "agent/cni/edits.h"
#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"

/* The runtime's own limit, after which it kills the hook and fails the container. */
#define HOOK_SECONDS (2 * CNI_PATIENCE_SECONDS)

static const char *const stages[] = { "createRuntime", "createContainer" };

char *base_spec_entry(const char *program, const struct cni_settings *settings)
{
	json_auto_t *entry = json_pack("{s:s, s:[s, s], s:i}", "path", program, "args", CNI_TYPE,
	                               "hook", "timeout", HOOK_SECONDS);
	const char *const options[][2] = { { "--config", settings->config },
		                           { "--state-dir", settings->state_dir } };

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		for (size_t j = 0; options[i][1] && j < 2; j++)
			if (json_array_append_new(json_object_get(entry, "args"),
			                          json_string(options[i][j])) < 0)
				return NULL;
	return json_dumps(entry, 0);
}

static bool is_ours(const json_t *hook)
{
	const json_t *name = json_array_get(json_object_get(hook, "args"), 0);

	return !strcmp(json_string_value(name) ?: "", CNI_TYPE);
}

static const json_t *hooks_at(const json_t *spec, const char *stage)
{
	return json_object_get(json_object_get(spec, "hooks"), stage);
}

int base_spec_check(const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	json_auto_t *spec = NULL;
	const json_t *hook;
	size_t i;
	int r;

	if (!*path)
		return error_set(err, ESRCH, "it has no base_runtime_spec, and so no hook");
	r = edits_read(path, &text, err);
	spec = r < 0 ? NULL : json_text_parse(path, &text, err);
	if (!spec)
		return r ?: -EINVAL;
	json_array_foreach(hooks_at(spec, stages[0]), i, hook) {
		const char *program = json_text_string(hook, "path") ?: "";

		if (is_ours(hook))
			return access(program, X_OK) == 0
			               ? 0
			               : error_errno(err, ESRCH, "the hook %s cannot be run",
			                             program);
	}
	return error_set(err, ESRCH, "the hook is not in %s", path);
}

static bool is_empty(const struct buffer *text, const struct json_item *item)
{
	return !json_text_next(text, item->value, &(struct json_item){});
}

/* What we alone had filled goes too. */
static void remove_at(struct buffer *text, const char *stage, const json_t *hooks)
{
	size_t root = json_text_root(text);
	struct json_item all, list;

	for (size_t i = json_array_size(hooks); i-- > 0;) {
		if (!is_ours(json_array_get(hooks, i)))
			continue;
		json_text_member(text, root, "hooks", &all);
		json_text_member(text, all.value, stage, &list);
		json_text_remove_nth(text, list.value, i);
		json_text_member(text, all.value, stage, &list);
		if (is_empty(text, &list))
			json_text_remove(text, all.value, &list);
		json_text_member(text, root, "hooks", &all);
		if (is_empty(text, &all))
			json_text_remove(text, root, &all);
	}
}

int base_spec_remove(const char *path, struct buffer *text, struct error *err)
{
	json_auto_t *spec = json_text_parse(path, text, err);

	for (size_t i = 0; spec && i < ARRAY_SIZE(stages); i++)
		remove_at(text, stages[i], hooks_at(spec, stages[i]));
	return spec ? 0 : -EINVAL;
}

/* The offset of that member's value, which is made if it is absent or null; 0 if it is another
 * kind. */
static size_t provide(struct buffer *text, size_t parent, const char *key, const char *empty)
{
	_cleanup_free_ char *member = xasprintf("\"%s\": %s", key, empty);
	struct json_item item;

	if (!json_text_member(text, parent, key, &item))
		json_text_append(text, parent, member);
	else if (text->data[item.value] == 'n')
		text_splice(text, item.value, item.end, empty);
	json_text_member(text, parent, key, &item);
	return text->data[item.value] == *empty ? item.value : 0;
}

static bool is_as_wanted(const json_t *hooks, const json_t *wanted)
{
	size_t ours = 0, same = 0;

	for (size_t i = 0; i < json_array_size(hooks); i++) {
		ours += is_ours(json_array_get(hooks, i));
		same += json_equal(json_array_get(hooks, i), wanted);
	}
	return ours == !!wanted && same == ours;
}

int base_spec_add(const char *path, struct buffer *text, const char *entry, bool kata,
                  struct error *err)
{
	json_auto_t *spec = json_text_parse(path, text, err);
	json_auto_t *wanted = json_loads(entry, JSON_DECODE_INT_AS_REAL, NULL);

	if (!spec)
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		bool belongs = !i || kata;
		size_t at;

		if (is_as_wanted(hooks_at(spec, stages[i]), belongs ? wanted : NULL))
			continue;
		remove_at(text, stages[i], hooks_at(spec, stages[i]));
		if (!belongs)
			continue;
		at = provide(text, json_text_root(text), "hooks", "{}");
		at = at ? provide(text, at, stages[i], "[]") : 0;
		if (!at)
			return error_set(err, EINVAL, "%s:1:1: 'hooks' is not an object of lists",
			                 path);
		json_text_append(text, at, entry);
	}
	return 0;
}

/* containerd drops these only where no base is set. Kept, every container would get 1,024 files. */
int base_spec_from_default(struct buffer *text, struct error *err)
{
	static const char *const dropped[][2] = { { "process", "rlimits" },
		                                  { "process", "apparmorProfile" },
		                                  { "linux", "seccomp" } };
	json_auto_t *spec = json_text_parse("the output of `ctr oci spec`", text, err);
	struct json_item parent, item;

	if (!spec)
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(dropped); i++)
		if (json_text_member(text, json_text_root(text), dropped[i][0], &parent) &&
		    json_text_member(text, parent.value, dropped[i][1], &item))
			json_text_remove(text, parent.value, &item);
	return 0;
}
