/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ship/settings.h"

#include "agent/ship/cursor.h"
#include "agent/ship/entry.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/strings.h"

static const struct {
	const char *text;
	unsigned int taken_by, needed_by;
} keys[KEY_COUNT] = {
	[NAME] = { "name", ANY, ANY },
	[TYPE] = { "type", ANY, ANY },
	[FORMAT] = { "format", ANY, WEBHOOK },
	[TENANTS] = { "tenants", ANY, 0 },
	[PERSONAL] = { "personal", ANY, 0 },
	[START] = { "start", ANY & ~WEBHOOK, 0 },
	[URL] = { "url", HTTP, 0 },
	[URL_FILE] = { "url_file", WEBHOOK, 0 },
	[BROKERS] = { "brokers", KAFKA, KAFKA },
	[ADDRESS] = { "address", SYSLOG, SYSLOG },
	[PATH] = { "path", LINES, LINES },
	[TOPIC] = { "topic", KAFKA, KAFKA },
	[INDEX] = { "index", SPLUNK | OPENSEARCH, 0 },
	[USER] = { "user", KAFKA | OPENSEARCH | OTLP, 0 },
	[PASSWORD_FILE] = { "password_file", KAFKA | OPENSEARCH | OTLP, 0 },
	[TOKEN_FILE] = { "token_file", HTTP, SPLUNK },
	[SASL_MECHANISM] = { "sasl_mechanism", KAFKA, 0 },
	[TLS] = { "tls", NETWORK, 0 },
	[ALLOW_CLEAR_TEXT] = { "allow_clear_text", HTTP | KAFKA, 0 },
	[OPTIONS] = { "options", KAFKA, 0 },
	[HEADERS] = { "headers", HTTP, 0 },
	[HEADER_FILES] = { "header_files", HTTP, 0 },
	[PROXY] = { "proxy", HTTP, 0 },
};

static const struct word types[] = {
	{ "kafka", KAFKA },
	{ "splunk", SPLUNK },
	{ "opensearch", OPENSEARCH },
	{ "syslog", SYSLOG },
	{ "otlp", OTLP },
	{ "webhook", WEBHOOK },
	{ "file", LINES },
	{},
};

void entry_refuse(struct entry *entry, enum key key, const char *message)
{
	draft_fail(entry->draft, &(entry->values[key] ?: entry->node)->place, "%s", message);
}

const char *entry_key_name(struct entry *entry, enum key key)
{
	_cleanup_free_ char *text = xasprintf("'%s'", keys[key].text);

	return arena_string(&entry->draft->scratch, text);
}

char *entry_text(struct entry *entry, enum key key)
{
	return (char *)node_text(entry->draft, entry->values[key], entry_key_name(entry, key));
}

char *entry_choice(struct entry *entry, enum key key, const char *const *choices)
{
	struct word words[8] = {};

	for (unsigned int i = 0; choices[i]; i++)
		words[i] = (struct word){ choices[i], i };
	return (char *)choices[node_word(entry->draft, entry->values[key],
	                                 entry_key_name(entry, key), words, 0)];
}

static void take_keys(struct entry *entry)
{
	const struct node *node = entry->node;
	struct field fields[KEY_COUNT + 1] = {};

	for (size_t i = 0; i < KEY_COUNT; i++)
		fields[i] = (struct field){ keys[i].text, &entry->values[i] };
	for (size_t i = 0; node->kind == NODE_MAPPING && i < node->count; i++) {
		const struct node *key = node->pairs[i].key;

		if (!strcmp(key->text, "password") || !strcmp(key->text, "token"))
			draft_fail(entry->draft, &key->place,
			           "a secret cannot stand in this file; name a file with '%s_file'",
			           key->text);
	}
	node_fields(entry->draft, node, "a sink", fields);
	entry->type = node_word(entry->draft, entry->values[TYPE], "'type'", types, 0);
	if (!entry->type)
		return entry_refuse(entry, TYPE, "a sink needs a 'type'");
	entry->config.type = (char *)types[__builtin_ctz(entry->type)].text;
	for (size_t i = 0; i < KEY_COUNT; i++)
		if (entry->values[i] && !(keys[i].taken_by & entry->type))
			draft_fail(entry->draft, &entry->values[i]->place,
			           "a sink of type %s takes no '%s'", entry->config.type,
			           keys[i].text);
	for (size_t i = 0; i < KEY_COUNT; i++)
		if (!entry->values[i] && (keys[i].needed_by & entry->type))
			draft_fail(entry->draft, &node->place, "a sink of type %s needs '%s'",
			           entry->config.type, keys[i].text);
}

static char *read_format(struct entry *entry)
{
	switch (entry->type) {
	case KAFKA:
		return ENTRY_CHOICE(entry, FORMAT, "protobuf", "ocsf", "json");
	case WEBHOOK:
		return ENTRY_CHOICE(entry, FORMAT, "pagerduty", "slack", "json");
	case OTLP:
		return ENTRY_CHOICE(entry, FORMAT, "ocsf", "json", "spans");
	case LINES:
		return ENTRY_CHOICE(entry, FORMAT, "json", "ocsf");
	default:
		return ENTRY_CHOICE(entry, FORMAT, "ocsf", "json");
	}
}

static char *read_brokers(struct entry *entry)
{
	struct node_list list = node_list(entry->draft, entry->values[BROKERS]);
	_cleanup_buffer_ struct buffer joined = {};
	struct error cause;

	for (size_t i = 0; i < list.count; i++) {
		_cleanup_free_ char *text =
			xstrdup(node_text(entry->draft, list.items[i], "'brokers'"));
		char *rest = NULL;

		for (char *one = strtok_r(text, ", ", &rest); one;
		     one = strtok_r(NULL, ", ", &rest)) {
			if (sink_parse_endpoint(one, &entry->route, &cause) < 0)
				draft_fail(entry->draft, &list.items[i]->place, "%s",
				           cause.message);
			buffer_printf(&joined, "%s%s", joined.size ? "," : "", one);
		}
	}
	if (!joined.size)
		entry_refuse(entry, BROKERS, "'brokers' names none");
	return (char *)arena_string(&entry->draft->scratch, joined.data ?: "");
}

static char *read_url(struct entry *entry)
{
	enum key key = entry->values[URL_FILE] ? URL_FILE : URL;
	char *url = key == URL ? entry_text(entry, URL)
	                       : node_secret_file(entry->draft, entry->values[key], "'url_file'");
	struct error cause;

	if (!entry->values[key])
		entry_refuse(entry, key, "this sink needs a 'url'");
	else if (key == URL_FILE && entry->values[URL])
		entry_refuse(entry, key, "give 'url' or 'url_file', not both");
	else if (sink_parse_url(url, &entry->route, &cause) < 0)
		entry_refuse(entry, key, cause.message);
	return url;
}

static char *read_address(struct entry *entry)
{
	if (entry->type == KAFKA)
		return read_brokers(entry);
	if (entry->type & HTTP)
		return read_url(entry);
	if (entry->type == SYSLOG) {
		NODE_PARSE(entry->draft, entry->values[ADDRESS], "'address'", sink_parse_endpoint,
		           &entry->route);
		return entry_text(entry, ADDRESS);
	}
	if (*entry_text(entry, PATH) != '/')
		entry_refuse(entry, PATH, "'path' must be absolute");
	return entry_text(entry, PATH);
}

static void read_proxy(struct entry *entry)
{
	struct sink_route route = {};

	if (entry->values[PROXY])
		NODE_PARSE(entry->draft, entry->values[PROXY], "'proxy'", sink_parse_url, &route);
	entry->config.proxy = entry_text(entry, PROXY);
	entry->route.remote |= route.remote;
}

static void read_tenants(struct entry *entry)
{
	struct node_list list = node_list(entry->draft, entry->values[TENANTS]);
	char **names =
		(char **)arena_alloc(&entry->draft->scratch, (list.count + 1) * sizeof(char *));

	if (entry->values[TENANTS] && !list.count)
		entry_refuse(entry, TENANTS, "'tenants' names none; leave it out to ship all");
	for (size_t i = 0; i < list.count; i++)
		names[i] = (char *)node_text(entry->draft, list.items[i], "'tenants'");
	qsort((void *)names, list.count, sizeof(*names), strings_compare);
	entry->settings.tenants = names;
	entry->settings.n_tenants = list.count;
}

static void read_entry(struct draft *draft, const struct node *node, struct sink_list *out)
{
	struct entry entry = { .draft = draft,
		               .node = node,
		               .settings = CORPOCLAW__SINK_SETTINGS__INIT,
		               .config = CORPOCLAW__SINK_CONFIG__INIT,
		               .tls = CORPOCLAW__SINK_TLS__INIT };

	take_keys(&entry);
	if (draft->failed)
		return;
	NODE_PARSE(draft, entry.values[NAME], "'name'", sink_check_name, SINK_NAME_MAX);
	entry.config.name = entry_text(&entry, NAME);
	if (sink_list_find(out, entry.config.name))
		entry_refuse(&entry, NAME, "another sink has this name");
	entry.config.format = read_format(&entry);
	entry.config.address = read_address(&entry);
	entry.config.topic = node_kafka_topic(draft, entry.values[TOPIC]);
	entry.config.index = entry_text(&entry, INDEX);
	read_proxy(&entry);
	entry_read_access(&entry);
	read_tenants(&entry);
	entry.settings.config = &entry.config;
	entry.settings.withhold_personal =
		!node_bool(draft, entry.values[PERSONAL], "'personal'", true);
	entry.settings.start_now = entry.type == WEBHOOK ||
	                           !strcmp(ENTRY_CHOICE(&entry, START, "oldest", "now"), "now");
	for (size_t i = 0; entry.type == LINES && i < out->count; i++)
		if (!strcmp(out->items[i]->config->address, entry.config.address))
			entry_refuse(&entry, PATH, "another sink writes to this file");
	if (!draft->failed)
		*ARRAY_PUSH(out->items, out->count) = message_copy(&entry.settings.base);
	free((void *)entry.config.options);
}

void sink_list_read(struct draft *draft, const struct node *node, struct sink_list *out)
{
	struct node_list list = node_list(draft, node);

	if (list.count > SINKS_MAX)
		draft_fail(draft, &node->place, "there are more than %d sinks", SINKS_MAX);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_entry(draft, list.items[i], out);
}

const Corpoclaw__SinkSettings *sink_list_find(const struct sink_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i]->config->name, name))
			return list->items[i];
	return NULL;
}

void sink_list_free(struct sink_list *list)
{
	while (list->count)
		message_free(list->items[--list->count]);
	free((void *)TAKE_PTR(list->items));
}

bool sink_is_webhook(const Corpoclaw__SinkSettings *settings)
{
	return !strcmp(settings->config->type, "webhook");
}
