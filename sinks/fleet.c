/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/fleet.h"

#include "base/alloc.h"
#include "base/message.h"
#include "evidence/kafka_topic.h"
#include "sinks/fleet_node.h"
#include "sinks/protocol.h"

#define READINGS_MAX 4
#define STRANGERS_MAX 1000

struct fleet {
	struct fleet_rules rules;
	bool whole_logs;    /* else tenants' chains */
	struct node *nodes; /* sorted by name */
	size_t node_count;
	char *topic;
	unsigned int reading; /* of this topic, from 1 */
	json_t *topics;
	json_t *strangers; /* by name */
	uint64_t messages, unlisted, unreadable;
	json_t *first_unreadable;
	bool has_tenants_records, has_nodes_records;
};

static void envelope_free(Corpoclaw__Envelope *envelope)
{
	corpoclaw__envelope__free_unpacked(envelope, NULL);
}

DEFINE_CLEANUP(Corpoclaw__Envelope *, envelope_free)

static int node_by_name(const void *name, const void *node)
{
	return strcmp(name, node_keys_name(&((const struct node *)node)->keys));
}

struct fleet *fleet_new(const struct fleet_rules *rules, const struct trust *roster)
{
	struct fleet *fleet = xcalloc(1, sizeof(*fleet));
	_cleanup_free_ struct node_keys *keys = node_keys_of_roster(roster, &fleet->node_count);

	fleet->rules = *rules;
	fleet->whole_logs = !rules->tenant && !kafka_topic_is_per_tenant(rules->pattern);
	fleet->topics = json_array();
	fleet->strangers = json_object();
	fleet->nodes = xcalloc(fleet->node_count + 1, sizeof(*fleet->nodes));
	for (size_t i = 0; i < fleet->node_count; i++)
		fleet->nodes[i] = (struct node){ .keys = keys[i], .chains = json_array() };
	return fleet;
}

void fleet_free(struct fleet *fleet)
{
	for (size_t i = 0; i < fleet->node_count; i++)
		node_free(&fleet->nodes[i]);
	json_decref(fleet->topics);
	json_decref(fleet->strangers);
	json_decref(fleet->first_unreadable);
	free(fleet->nodes);
	free(fleet->topic);
	free(fleet);
}

void fleet_begin_topic(struct fleet *fleet, const char *topic)
{
	free(fleet->topic);
	fleet->topic = xstrdup(topic);
	fleet->reading = 1;
	json_array_append_new(fleet->topics, json_string(topic));
	for (size_t i = 0; i < fleet->node_count; i++)
		fleet->nodes[i].reading =
			(struct node_reading){ .strands.with_trees = fleet->whole_logs };
}

static json_t *locate(const struct fleet *fleet, const struct place *place)
{
	return json_pack("{ss si sI}", "topic", fleet->topic, "partition", place->partition,
	                 "offset", (json_int_t)place->offset);
}

static void note_stranger(struct fleet *fleet, const char *name, const struct place *place)
{
	fleet->unlisted++;
	if (json_object_size(fleet->strangers) < STRANGERS_MAX &&
	    !json_object_get(fleet->strangers, name))
		json_object_set_new(fleet->strangers, name, locate(fleet, place));
}

/* Whether a message of this tenant's belongs to the chain that is being checked. */
static bool concerns_us(struct fleet *fleet, struct node *node, const char *tenant,
                        const struct place *place)
{
	const struct fleet_rules *rules = &fleet->rules;

	if (fleet->whole_logs || (node->reading.tenant && !strcmp(node->reading.tenant, tenant)))
		return true;
	if (strcmp(kafka_topic_of(rules->pattern, tenant).text, fleet->topic) != 0) {
		node_find(node, FINDING_FORGED, fleet->topic, 0, place,
		          "a message in its name is of another topic's tenant");
		return false;
	}
	if (node->reading.tenant || (rules->tenant && strcmp(rules->tenant, tenant) != 0))
		return false;
	node->reading.tenant = xstrdup(tenant);
	return true;
}

static bool believe(struct node *node, const char *note, struct checkpoint *says)
{
	uint64_t *least = &node->reading.least_believed;

	if (checkpoint_parse(note, says, NULL) < 0 || !node_keys_believe(&node->keys, note, says))
		return false;
	*least = *least ? MIN(*least, says->size + 1) : says->size + 1;
	return true;
}

/* `root` is of the records before it, or zero where the strand has no tree. */
static void take_checkpoint(struct node *node, struct strand *strand, const char *note,
                            const struct hash *root)
{
	struct checkpoint says;

	if (!believe(node, note, &says) || says.size != strand->head.sequence - 1) {
		strand->unbelieved = strand->head.sequence;
		return;
	}
	node->reading.claimed = MAX(node->reading.claimed, says.size);
	if (hash_equal(root, &says.root))
		strand_sign(strand, &(struct chain_head){ says.size, strand->before_head },
		            says.time_ns);
	else if (!strand->contradicted && !hash_equal(root, &(struct hash){}))
		strand->contradicted = strand->head.sequence;
}

static bool take_record(struct fleet *fleet, struct node *node, const Corpoclaw__Envelope *envelope,
                        const struct place *place)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;
	struct hash previous, root = {};
	struct log_record record;
	struct chain_head head;
	ProtobufCBinaryData link;
	struct strand *strand;
	bool is_checkpoint;

	if (!log_record_parse(&record, envelope->record, NULL))
		return false;
	fleet->has_tenants_records |= !!*record.tenant;
	fleet->has_nodes_records |= !*record.tenant;
	if (!concerns_us(fleet, node, record.tenant, place))
		return true;
	head.sequence = fleet->whole_logs ? record.fields.sequence : record.fields.tenant_sequence;
	head.hash = record.hash;
	link = fleet->whole_logs ? record.fields.previous : record.fields.tenant_previous;
	if (!head.sequence || head.sequence > INT64_MAX ||
	    !hash_load(&previous, link.data, link.len))
		return false;

	/* The log's records about itself have no tenant, so no other needs unpacking. */
	event = *record.tenant ? NULL : log_record_event(&record);
	is_checkpoint = event && event->type_case == CORPOCLAW__EVENT__TYPE_CHECKPOINT;
	strand = strands_add_record(&node->reading.strands, &head, &previous, place,
	                            is_checkpoint ? &root : NULL);
	if (is_checkpoint && fleet->whole_logs)
		take_checkpoint(node, strand, event->checkpoint->note, &root);
	return !envelope->personal.len || log_record_set_personal(&record, envelope->personal);
}

/*
 * In a whole log a tenant's head counts if it is the last record that the checkpoint covers. The
 * strand must hold that record itself, since any record can name any hash as the one before it.
 */
static void sign_whole_log(struct strands *strands, const struct chain_head *last, uint64_t time_ns)
{
	for (size_t i = 0; i < strands->count; i++) {
		struct strand *strand = &strands->items[i];
		const struct hash *own = strand->head.sequence == last->sequence + 1
		                                 ? &strand->before_head
		                                 : strand_hash_at(strands, strand, last->sequence);

		if (strand->base.sequence < last->sequence && own && hash_equal(own, &last->hash))
			strand_sign(strand, last, time_ns);
	}
}

static bool take_proof(struct fleet *fleet, struct node *node, const Corpoclaw__HeadProof *proof,
                       const struct place *place)
{
	struct node_reading *reading = &node->reading;
	struct checkpoint says;
	struct chain_head head;

	if (checkpoint_parse(proof->checkpoint, &says, NULL) < 0 || says.size > INT64_MAX ||
	    !head_proof_holds(proof, &says))
		return false;
	/* Even another tenant's may hand over to the next key. */
	if (!believe(node, proof->checkpoint, &says)) {
		if (says.size >= reading->unbelieved_proof.size) {
			reading->unbelieved_proof.size = says.size + 1;
			reading->unbelieved_proof.place = *place;
		}
		return true;
	}
	if (!concerns_us(fleet, node, proof->head->tenant, place))
		return true;
	head.sequence = fleet->whole_logs ? says.size : proof->head->sequence;
	hash_load(&head.hash, proof->head->hash.data, proof->head->hash.len);
	if (fleet->whole_logs)
		sign_whole_log(&reading->strands, &head, says.time_ns);
	else
		strand_sign(strands_add_head(&reading->strands, &head, place), &head, says.time_ns);
	return true;
}

void fleet_take(struct fleet *fleet, ProtobufCBinaryData message, const struct place *place)
{
	_cleanup_(envelope_freep) Corpoclaw__Envelope *envelope =
		message_unpack(&corpoclaw__envelope__descriptor, message.data, message.len);
	bool first_time = fleet->reading == 1;
	struct node *node;

	fleet->messages += first_time;
	if (!envelope || envelope->version != ENVELOPE_VERSION ||
	    note_check_name(envelope->node, NULL) < 0 ||
	    !envelope->record.len == !envelope->head_proof) {
		fleet->unreadable += first_time;
		fleet->first_unreadable = fleet->first_unreadable ?: locate(fleet, place);
		return;
	}
	node = bsearch(envelope->node, fleet->nodes, fleet->node_count, sizeof(*node),
	               node_by_name);
	if (!node && first_time)
		note_stranger(fleet, envelope->node, place);
	if (!node || node->reading.settled)
		return;
	if (envelope->head_proof ? !take_proof(fleet, node, envelope->head_proof, place)
	                         : !take_record(fleet, node, envelope, place))
		node_find(
			node, FINDING_FORGED, fleet->topic, 0, place,
			"a message in its name is malformed, or its parts do not belong together");
}

bool fleet_end_topic(struct fleet *fleet)
{
	bool done = true;

	for (struct node *node = fleet->nodes; node && node < fleet->nodes + fleet->node_count;
	     node++) {
		if (node->reading.settled)
			continue;
		if (fleet->reading < READINGS_MAX &&
		    !strands_are_comparable(&node->reading.strands)) {
			strands_restart(&node->reading.strands);
			node->reading.unbelieved_proof.size = 0;
			done = false;
			continue;
		}
		node_judge(node, fleet->topic, &fleet->rules);
		node_reading_free(&node->reading);
		node->reading.settled = true;
	}
	fleet->reading++;
	return done;
}

static const char *hint_for(const struct fleet *fleet)
{
	if (fleet->whole_logs && fleet->has_tenants_records && !fleet->has_nodes_records)
		return "The topic has tenants' records alone, and was checked as a whole log. "
		       "If it is a tenant's, add --tenant.";
	return NULL;
}

json_t *fleet_report(struct fleet *fleet)
{
	bool ok = !fleet->unreadable && !fleet->unlisted;
	json_t *nodes = json_array(), *finding;
	const char *name;

	for (size_t i = 0; i < fleet->node_count; i++) {
		json_t *node = node_report(&fleet->nodes[i]);

		ok &= !json_array_size(json_object_get(node, "findings"));
		json_array_append_new(nodes, node);
	}
	json_object_foreach(fleet->strangers, name, finding) {
		json_object_update_new(finding, json_pack("{ss ss}", "kind", "unlisted", "message",
		                                          "the roster has no key of this name"));
		json_array_append_new(nodes, json_pack("{ss ss sn s[O] s[]}", "node", name,
		                                       "status", "unlisted", "last_checkpoint",
		                                       "findings", finding, "chains"));
	}
	return json_pack("{sb ss* sO sI sI sI sO? so}", "ok", ok, "hint",
	                 ok ? NULL : hint_for(fleet), "topics", fleet->topics, "messages",
	                 (json_int_t)fleet->messages, "unlisted", (json_int_t)fleet->unlisted,
	                 "unreadable", (json_int_t)fleet->unreadable, "first_unreadable",
	                 fleet->first_unreadable, "nodes", nodes);
}
