/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/readers.h"

#include "agent/report/accesses.h"
#include "agent/report/topics.h"
#include "attestation/record.h"
#include "schemas/address_text.h"

struct sighting {
	json_t *readers;
	const struct log_record *record;
	const Corpoclaw__Event *event;
};

static bool is(const char *word, const char *other)
{
	return !strcmp(word, other);
}

/* Takes `who`. Each kind has its own room, so that many of one kind hide none of another. */
static json_t *add_party(const struct sighting *now, const char *kind, json_t *who)
{
	json_t *parties = fact_at(now->readers, "parties"), *party;
	json_auto_t *name = who;
	size_t index, of_kind = 0;

	json_array_foreach(parties, index, party) {
		if (!is(fact_text_at(party, "kind"), kind))
			continue;
		if (json_equal(fact_at(party, "who"), name))
			return party;
		of_kind++;
	}
	if (of_kind == PARTIES_SHOWN_MAX) {
		fact_add(now->readers, "records_left_out", 1);
		return NULL;
	}
	party = json_pack("{ss sO so}", "kind", kind, "who", name, "record",
	                  fact_number(now->record->fields.sequence));
	json_array_append_new(parties, party);
	return party;
}

/* A service's client logs the end without the peer, and does so even after a refusal. */
static bool is_to_service(const Corpoclaw__Connection *connection)
{
	struct address address;

	return address_parse(connection->address, &address) && address_is_service(&address);
}

static void add_connection(const struct sighting *now)
{
	const Corpoclaw__Connection *connection = now->event->connection;

	if (connection_is_attempt(now->event) || is(connection->state, "refused"))
		return;
	if (*connection->peer_sandbox) {
		json_auto_t *sandbox = fact_text(connection->peer_sandbox);
		json_auto_t *tenant = fact_text(connection->peer_tenant);

		add_party(now, connection->inbound ? "client_sandbox" : "server_sandbox",
		          json_sprintf("%s of tenant %s", json_string_value(sandbox),
		                       json_string_value(tenant)));
	} else if (connection->inbound) {
		add_party(now, "client", fact_text(connection->address));
	} else if (!is_to_service(connection)) {
		add_party(now, "destination", connection_host(connection));
	}
}

/* Only under audit does a name of the workload's own choosing go upstream. */
static void add_lookup(const struct sighting *now)
{
	if (event_decision(now->event)->verdict == CORPOCLAW__VERDICT__VERDICT_AUDIT)
		add_party(now, "name_server", fact_text(now->event->dns->name));
}

static void add_attestation(const struct sighting *now, const json_t *attested)
{
	json_t *launch;

	if (!is(now->event->attestation->purpose, ATTESTATION_LAUNCH))
		return;
	launch = json_pack("{sO sO sO sO}", "record", fact_at(attested, "record"), "platform",
	                   fact_at(attested, "platform"), "measurement",
	                   fact_at(attested, "measurement"), "weakness",
	                   fact_at(attested, "weakness"));
	fact_set(now->readers, "launch", launch);
	fact_set(now->readers, "host",
	         json_string(json_is_true(fact_at(attested, "shields")) ? "shut" : "open"));
}

/* What is in a GPU's memory stays there until a reset. */
static void add_device(const struct sighting *now)
{
	const Corpoclaw__DeviceUse *use = now->event->device;
	json_t *party = add_party(now, "gpu", fact_text(use->address));

	if (party && !is(use->action, "bind") && !is(use->action, "return"))
		fact_set(party, "last", fact_text(use->action));
}

void readers_add(json_t *story, const struct log_record *record, const Corpoclaw__Event *event,
                 const json_t *attested)
{
	bool refused = event_decision(event)->verdict >= CORPOCLAW__VERDICT__VERDICT_DENY;
	struct sighting now = { fact_at(story, "readers"), record, event };

	if (!now.readers) {
		now.readers =
			json_pack("{ss s[] si}", "host", "open", "parties", "records_left_out", 0);
		fact_set(story, "readers", now.readers);
	}
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		add_connection(&now);
		break;
	case CORPOCLAW__EVENT__TYPE_DNS:
		add_lookup(&now);
		break;
	case CORPOCLAW__EVENT__TYPE_LOSS:
		fact_set(now.readers, "has_losses", json_true());
		break;
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		if (!refused || event->request->bytes_sent)
			add_party(&now, "destination", fact_text(event->request->name));
		break;
	case CORPOCLAW__EVENT__TYPE_TOOL:
		if (is(event->tool->state, "allow"))
			add_party(&now, "tool_server", fact_text(event->tool->server));
		break;
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
		add_attestation(&now, attested);
		break;
	case CORPOCLAW__EVENT__TYPE_DEVICE:
		add_device(&now);
		break;
	default:
		break;
	}
}
