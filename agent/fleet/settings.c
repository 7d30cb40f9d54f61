/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/fleet/settings.h"

#include "agent/daemon/daemon.h"
#include "agent/fleet/labels.h"
#include "base/alloc.h"
#include "evidence/kafka_topic.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

static int parse_name(const char *text, char **out, struct error *err)
{
	*out = xstrdup(text);
	return fleet_check_name(text, err);
}

static int parse_key(const char *text, struct trust *keys, struct error *err)
{
	struct note_key key;

	if (note_key_parse(text, strlen(text), &key, NULL) < 0)
		return error_set(err, EINVAL,
		                 "this is not a public key; `corpoclaw bundle keygen` prints one, "
		                 "as NAME+ID+KEY");
	trust_add(keys, &key);
	return 0;
}

static int parse_tenant(const char *text, struct strings *out, struct error *err)
{
	strings_add(out, xstrdup(text));
	return admission_check_label("tenant", text, LABEL_MAX, err);
}

static int parse_sink(const char *text, const struct sink_list *sinks, struct fleet_config *out,
                      struct error *err)
{
	out->sink = sink_list_find(sinks, text);
	if (!out->sink || strcmp(out->sink->config->type, "kafka") != 0)
		return error_set(err, EINVAL, "'sinks' has no kafka sink named '%s'", text);
	if (strcmp(out->sink->config->format, "protobuf") != 0 || out->sink->n_tenants)
		return error_set(err, EINVAL,
		                 "the nodes answer through the sink '%s', so it needs "
		                 "`format: protobuf`, and no `tenants`",
		                 text);
	return 0;
}

static int parse_topic(const char *text, struct fleet_config *out, struct error *err)
{
	out->order_topic = xstrdup(text);
	if (kafka_topic_check(text, err) < 0)
		return -EINVAL;
	if (kafka_topic_is_per_tenant(text) || !strcmp(text, out->sink->config->topic))
		return error_set(err, EINVAL, "orders need one topic of their own");
	return 0;
}

static void read_keys(struct draft *draft, const struct node *node, struct trust *out)
{
	const struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count; i++)
		NODE_PARSE(draft, list.items[i], "'keys'", parse_key, out);
}

static void read_labels(struct draft *draft, const struct node *node, struct fleet_config *out)
{
	out->labels = json_object();
	if (node->kind != NODE_MAPPING && !node->null)
		draft_fail(draft, &node->place, "write 'labels' as {KEY: VALUE}");
	for (size_t i = 0; node->kind == NODE_MAPPING && i < node->count; i++) {
		const struct pair *pair = &node->pairs[i];
		const char *value = node_text(draft, pair->value, "a label");
		struct error err;

		if (labels_set(out->labels, pair->key->text, value, &err) < 0)
			draft_fail(draft, &pair->key->place, "%s", err.message);
	}
}

static void read_orders(struct draft *draft, const struct node *node, const struct sink_list *sinks,
                        struct fleet_config *out)
{
	const struct node *sink = NULL, *topic = NULL, *keys = NULL;

	NODE_FIELDS(draft, node, "'orders'", { "sink", &sink }, { "topic", &topic },
	            { "keys", &keys });
	if (!sink || !topic)
		return draft_fail(draft, &node->place, "'orders' needs 'sink' and 'topic'");
	NODE_PARSE(draft, sink, "'sink'", parse_sink, sinks, out);
	NODE_PARSE(draft, topic, "'topic'", parse_topic, out);
	read_keys(draft, keys, &out->order_keys);
	for (size_t i = 0; i < out->keys.count; i++)
		trust_add(&out->order_keys, &out->keys.keys[i].key);
}

void fleet_config_read(struct draft *draft, const struct node *node, const struct sink_list *sinks,
                       struct fleet_config *out)
{
	const struct node *name = NULL, *keys = NULL, *bundle = NULL, *labels = NULL,
			  *labels_file = NULL, *tenants = NULL, *orders = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "'fleet'", { "name", &name }, { "keys", &keys },
	            { "bundle", &bundle }, { "labels", &labels }, { "labels_file", &labels_file },
	            { "tenants", &tenants }, { "orders", &orders });
	if (name)
		NODE_PARSE(draft, name, "'name'", parse_name, &out->name);
	read_keys(draft, keys, &out->keys);
	if (bundle)
		NODE_PARSE(draft, bundle, "'bundle'", policy_parse_absolute_path, &out->bundle);
	if (labels)
		read_labels(draft, labels, out);
	if (labels_file)
		NODE_PARSE(draft, labels_file, "'labels_file'", policy_parse_absolute_path,
		           &out->labels_file);
	list = node_list(draft, tenants);
	for (size_t i = 0; i < list.count; i++)
		NODE_PARSE(draft, list.items[i], "'tenants'", parse_tenant, &out->tenants);
	if (orders)
		read_orders(draft, orders, sinks, out);
	if ((bundle || orders) && !name)
		draft_fail(draft, &node->place,
		           "'fleet' needs 'name', which its bundles and orders are signed for");
	if ((bundle && !out->keys.count) || (orders && !out->order_keys.count))
		draft_fail(draft, &node->place,
		           "'fleet' needs 'keys'; `corpoclaw bundle keygen` prints one");
}

void fleet_config_free(struct fleet_config *config)
{
	free(config->name);
	trust_free(&config->keys);
	free(config->bundle);
	free(config->labels_file);
	json_decref(config->labels);
	strings_free(&config->tenants);
	free(config->order_topic);
	trust_free(&config->order_keys);
	*config = (struct fleet_config){};
}
