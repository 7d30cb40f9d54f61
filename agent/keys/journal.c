/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "agent/api/client.h"
#include "agent/cli/cli.h"
#include "agent/keys/desk.h"
#include "agent/keys/examine.h"
#include "base/alloc.h"

#define TEST_ROOTS_NOTE "This key broker is configured to accept test roots."

static int tell_agent(const struct key_desk *desk, Corpoclaw__KeyBrokerRequest *news,
                      struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	int r;

	request.type_case = CORPOCLAW__REQUEST__TYPE_KEYS;
	request.keys = news;
	r = client_call(desk->state_dir, CLIENT_START, &request, &channel, &reply, err);
	if (!r && reply->type_case != CORPOCLAW__REPLY__TYPE_NOTED)
		r = error_set(err, EPROTO, "the agent has not confirmed it");
	return r < 0 ? error_wrap(err, r, "cannot write to the log") : 0;
}

void key_journal_list_warnings(const struct key_config *config, struct strings *out)
{
	for (size_t i = 0; i < config->resource_count; i++) {
		const struct key_resource *resource = &config->resources[i];

		if (resource->reference->n_test_roots)
			strings_add(out, xasprintf("%s accepts test roots: whoever has the key of "
			                           "one can get it",
			                           resource->name));
		if (resource->reference->allow_debug)
			strings_add(out, xasprintf("%s goes to guests that allow debugging: their "
			                           "host can read it",
			                           resource->name));
	}
}

int key_journal_start(const struct key_desk *desk, struct error *err)
{
	Corpoclaw__KeyBrokerRequest news = CORPOCLAW__KEY_BROKER_REQUEST__INIT;
	_cleanup_(strings_free) struct strings warnings = {};
	_cleanup_buffer_ struct buffer detail = {};

	key_journal_list_warnings(desk->config, &warnings);
	buffer_printf(&detail, "configuration %s", hash_hex(&desk->config->digest).text);
	for (size_t i = 0; i < warnings.count; i++)
		buffer_printf(&detail, "; %s", warnings.items[i]);
	news.started = detail.data;
	return tell_agent(desk, &news, err);
}

static bool accepts_test_roots(const struct key_config *config)
{
	for (size_t i = 0; i < config->resource_count; i++)
		if (config->resources[i].reference->n_test_roots)
			return true;
	return false;
}

int key_journal_write(const struct key_desk *desk, const struct key_resource *resource,
                      Corpoclaw__Attestation *record)
{
	Corpoclaw__KeyBrokerRequest news = CORPOCLAW__KEY_BROKER_REQUEST__INIT;
	struct error err;
	int r;

	if (accepts_test_roots(desk->config)) {
		record->unchecked = (char **)xreallocarray((void *)record->unchecked,
		                                           record->n_unchecked + 1, sizeof(char *));
		record->unchecked[record->n_unchecked++] = xstrdup(TEST_ROOTS_NOTE);
	}
	news.attestation = record;
	news.tenant = resource ? resource->tenant : "";
	r = tell_agent(desk, &news, &err);
	return r < 0 ? cli_fail(r, "%s", err.message) : 0;
}

void key_journal_count_turned_away(struct key_desk *desk)
{
	_cleanup_free_ char *detail =
		xasprintf("requests turned away for their rate: %" PRIu64, desk->turned_away);
	_cleanup_message_ Corpoclaw__Attestation *record = key_refusal(NULL, "rate", detail);

	if (desk->turned_away && key_journal_write(desk, NULL, record) == 0)
		desk->turned_away = 0;
}
