/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/cni/chain.h"
#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#define PLUGINS_MAX 64

char *cni_chain_entry(const struct cni_settings *settings)
{
	json_auto_t *entry = json_pack("{s:s, s:{s:b, s:b}}", "type", CNI_TYPE, "capabilities",
	                               CNI_ANNOTATIONS, true, "cgroupPath", true);
	const char *const optional[][2] = { { "config", settings->config },
		                            { "state_dir", settings->state_dir },
		                            { "runtime_class", settings->runtime_class } };

	for (size_t i = 0; i < ARRAY_SIZE(optional); i++)
		if (optional[i][1] &&
		    json_object_set_new(entry, optional[i][0], json_string(optional[i][1])) < 0)
			return NULL;
	return json_dumps(entry, 0);
}

static bool is_ours(const json_t *plugin)
{
	return !strcmp(json_text_string(plugin, "type") ?: "", CNI_TYPE);
}

static size_t count_ours(const json_t *plugins)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(plugins); i++)
		count += is_ours(json_array_get(plugins, i));
	return count;
}

static json_t *parse(const char *path, const struct buffer *text, struct error *err)
{
	json_auto_t *root = json_text_parse(path, text, err);
	const json_t *plugins = json_object_get(root, "plugins");

	if (json_is_array(plugins) && json_array_size(plugins) <= PLUGINS_MAX)
		return TAKE_PTR(root);
	if (root)
		error_format(err, 0, "%s:1:1: 'plugins' is not a list of up to %d", path,
		             PLUGINS_MAX);
	return NULL;
}

/* In any other chain our entry would keep every pod from starting. */
static int check_fit(const char *path, const json_t *root, struct error *err)
{
	const json_t *plugins = json_object_get(root, "plugins");
	const char *version = json_text_string(root, "cniVersion");

	if (!cni_version_is_known(version))
		return error_set(err, EINVAL,
		                 "%s:1:1: cniVersion is '%.20s'; " CNI_TYPE
		                 " can join a chain from %s to " CNI_NEWEST,
		                 path, version ?: "", cni_versions[0]);
	if (count_ours(plugins) == json_array_size(plugins))
		return error_set(err, EINVAL, "%s:1:1: no plugin here makes the pod's link", path);
	return 0;
}

static const json_t *last_of(const json_t *plugins)
{
	return json_array_get(plugins, json_array_size(plugins) - 1);
}

int chain_text_check(const char *path, const struct buffer *text, struct error *err)
{
	json_auto_t *root = parse(path, text, err);
	const json_t *plugins = json_object_get(root, "plugins"), *last = last_of(plugins);
	const json_t *capabilities = json_object_get(last, "capabilities");

	if (!root || check_fit(path, root, err) < 0)
		return -EINVAL;
	if (!count_ours(plugins))
		return error_set(err, ESRCH, CNI_TYPE " is not in %s", path);
	if (!is_ours(last))
		return error_set(err, ESRCH, "'%.64s' comes after " CNI_TYPE " in %s",
		                 json_text_string(last, "type") ?: "", path);
	if (count_ours(plugins) > 1)
		return error_set(err, ESRCH, CNI_TYPE " is in %s more than once", path);
	if (!json_is_true(json_object_get(capabilities, CNI_ANNOTATIONS)) ||
	    !json_is_true(json_object_get(capabilities, "cgroupPath")))
		return error_set(err, ESRCH,
		                 CNI_TYPE
		                 " in %s lacks the capability cgroupPath or " CNI_ANNOTATIONS,
		                 path);
	return 0;
}

static size_t find_plugins(const struct buffer *text)
{
	struct json_item plugins;

	json_text_member(text, json_text_root(text), "plugins", &plugins);
	return plugins.value;
}

/* From the end, so that the places of those before stay. */
static void remove_ours(struct buffer *text, const json_t *plugins)
{
	size_t list = find_plugins(text);

	for (size_t i = json_array_size(plugins); i-- > 0;)
		if (is_ours(json_array_get(plugins, i)))
			json_text_remove_nth(text, list, i);
}

int chain_text_add(const char *path, struct buffer *text, const char *entry, struct error *err)
{
	json_auto_t *root = parse(path, text, err), *wanted = json_loads(entry, 0, NULL);
	const json_t *plugins = json_object_get(root, "plugins");
	json_auto_t *present = json_deep_copy(last_of(plugins));

	if (!root || check_fit(path, root, err) < 0)
		return -EINVAL;
	json_object_del(present, "timeout_seconds"); /* the operator's to set */
	if (count_ours(plugins) == 1 && json_equal(present, wanted))
		return 0;
	if (json_array_size(plugins) - count_ours(plugins) == PLUGINS_MAX)
		return error_set(err, EINVAL, "%s:1:1: the chain is full", path);
	remove_ours(text, plugins);
	json_text_append(text, find_plugins(text), entry);
	return 0;
}

int chain_text_remove(const char *path, struct buffer *text, struct error *err)
{
	json_auto_t *root = parse(path, text, err);

	if (!root)
		return -EINVAL;
	remove_ours(text, json_object_get(root, "plugins"));
	return 0;
}

int chain_text_wrap(const char *path, struct buffer *text, struct error *err)
{
	json_auto_t *root = json_text_parse(path, text, err), *head = NULL;
	_cleanup_free_ char *opening = NULL, *whole = NULL;

	if (!root)
		return -EINVAL;
	head = json_pack("{s:s, s:s}", "cniVersion", json_text_string(root, "cniVersion") ?: "",
	                 "name", json_text_string(root, "name"));
	if (!head || !json_text_string(root, "type"))
		return error_set(
			err, EINVAL,
			"%s:1:1: 'name' or 'type' is missing; a chain's file ends in .conflist",
			path);
	opening = json_dumps(head, JSON_EMBED);
	whole = xasprintf("{%s, \"plugins\": [\n%s]}\n", opening,
	                  text->data + json_text_root(text));
	text_splice(text, 0, text->size, whole);
	return 0;
}

bool chain_text_unwrap(struct buffer *text)
{
	json_auto_t *root = parse("", text, NULL);
	struct json_item only = {};

	if (json_array_size(json_object_get(root, "plugins")) != 1)
		return false;
	json_text_next(text, find_plugins(text), &only);
	buffer_truncate(text, only.end + strspn(text->data + only.end, " \t\r\n"));
	buffer_drop_front(text, only.start);
	return true;
}
