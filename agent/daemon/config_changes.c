/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/config_changes.h"

#include "agent/daemon/config.h"
#include "base/alloc.h"
#include "base/message.h"
#include "evidence/event_json.h"
#include "policy-compiler/document.h"

/* NOLINTNEXTLINE(misc-no-recursion): the document's nesting is limited */
static void spell(const struct node *node, struct buffer *out)
{
	if (node->kind == NODE_SCALAR)
		return buffer_printf(out, "%zu:%s", strlen(node->text), node->text);
	buffer_printf(out, "(");
	for (size_t i = 0; i < node->count; i++) {
		if (node->kind == NODE_MAPPING)
			spell(node->pairs[i].key, out);
		spell(node->kind == NODE_MAPPING ? node->pairs[i].value : node->items[i], out);
	}
	buffer_printf(out, ")");
}

static void add_setting(const struct pair *section, const struct pair *pair, struct strings *out)
{
	struct buffer line = {};

	if (section)
		buffer_printf(&line, "%s.", section->key->text);
	buffer_printf(&line, "%s=", pair->key->text);
	spell(pair->value, &line);
	strings_add(out, buffer_take(&line));
}

void config_list_settings(const struct node *root, struct strings *out)
{
	for (size_t i = 0; root->kind == NODE_MAPPING && i < root->count; i++) {
		const struct pair *pair = &root->pairs[i];

		if (!strcmp(pair->key->text, "sinks"))
			continue;
		if (pair->value->kind != NODE_MAPPING)
			add_setting(NULL, pair, out);
		for (size_t j = 0; pair->value->kind == NODE_MAPPING && j < pair->value->count; j++)
			add_setting(pair, &pair->value->pairs[j], out);
	}
}

static const char *find_setting(const struct config *config, const char *line)
{
	for (size_t i = 0; i < config->settings.count; i++)
		if (!strncmp(config->settings.items[i], line, strcspn(line, "=") + 1))
			return config->settings.items[i];
	return NULL;
}

static json_t *flatten(const Corpoclaw__SinkSettings *settings)
{
	json_t *object = message_to_json(&settings->base);

	json_object_update_new(object, json_incref(json_object_get(object, "config")));
	json_object_del(object, "config");
	return object;
}

static void compare_sinks(const Corpoclaw__SinkSettings *before,
                          const Corpoclaw__SinkSettings *after, struct strings *out)
{
	json_auto_t *old = flatten(before), *new = flatten(after);
	_cleanup_buffer_ struct buffer fields = {};
	const char *name;
	json_t *value;

	json_object_foreach(new, name, value)
		if (!json_equal(value, json_object_get(old, name)))
			buffer_printf(&fields, "%s%s", fields.size ? ", " : "", name);
	if (fields.size)
		strings_add(out,
		            xasprintf("sink %s changed: %s", after->config->name, fields.data));
}

void config_list_changes(const struct config *before, const struct config *after,
                         struct strings *out)
{
	const char *const *line;

	for (line = strings_list(&after->settings); *line; line++)
		if (strcmp(*line, find_setting(before, *line) ?: "") != 0)
			strings_add(out, xstrndup(*line, strcspn(*line, "=")));
	for (line = strings_list(&before->settings); *line; line++)
		if (!find_setting(after, *line))
			strings_add(out, xstrndup(*line, strcspn(*line, "=")));
	for (size_t i = 0; i < after->sinks.count; i++) {
		const Corpoclaw__SinkSettings *new = after->sinks.items[i],
					      *old = sink_list_find(&before->sinks,
		                                                    new->config->name);

		if (old)
			compare_sinks(old, new, out);
		else
			strings_add(out, xasprintf("sink %s added", new->config->name));
	}
	for (size_t i = 0; i < before->sinks.count; i++)
		if (!sink_list_find(&after->sinks, before->sinks.items[i]->config->name))
			strings_add(out, xasprintf("sink %s removed",
			                           before->sinks.items[i]->config->name));
}

void config_describe(const struct config *config, struct buffer *out)
{
	for (size_t i = 0; i < config->settings.count; i++)
		buffer_printf(out, "%s%.*s", i ? ", " : "; settings: ",
		              (int)strcspn(config->settings.items[i], "="),
		              config->settings.items[i]);
	for (size_t i = 0; i < config->sinks.count; i++)
		buffer_printf(out, "%s%s",
		              i ? ", " : "; sinks: ", config->sinks.items[i]->config->name);
	if (config->settings.count)
		buffer_printf(out, "; the file's SHA-256 is %s", hash_hex(&config->digest).text);
}
