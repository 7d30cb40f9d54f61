/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw bundle status`: of this node from its agent, or of all from their logs' topic. */
#include <inttypes.h>

#include "agent/cli/ask.h"
#include "agent/cli/bundle.h"
#include "agent/cli/cli.h"
#include "agent/cli/roll_call.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

#define SHORT_DIGEST 19

static void print_line(const char *title, const char *text)
{
	_cleanup_free_ char *shown = text_escaped(text);

	if (*text)
		printf("%-9s %s\n", title, shown);
}

static void print_node(const Corpoclaw__FleetStatus *status)
{
	print_line("node", status->node);
	print_line("fleet", status->state->name);
	printf("%-9s %" PRIu64 "\n", "serial", status->state->serial);
	print_line("stage", status->state->stage);
	print_line("bundle", status->state->bundle_digest);
	print_line("enforced", status->state->enforced_digest);
	print_line("shadow", status->state->shadow_digest);
	print_line("refused", status->refusal);
	print_line("orders", status->orders);
	for (size_t i = 0; i < status->n_policies; i++)
		print_line("policy", status->policies[i]);
	for (size_t i = 0; i < status->n_labels; i++)
		print_line("label", status->labels[i]);
	for (size_t i = 0; i < status->n_tenants; i++)
		print_line("pool of", status->tenants[i]);
	for (size_t i = 0; i < status->n_bars; i++) {
		const Corpoclaw__Bar *bar = status->bars[i];
		_cleanup_buffer_ struct buffer text = {};

		buffer_printf(&text, "%s%s%s, since %s, by %s", bar->scope, *bar->name ? " " : "",
		              bar->name, event_time_format(bar->time_ns, 3).text, bar->actor);
		print_line("barred", text.data);
	}
}

static int show_node(bool json)
{
	Corpoclaw__FleetRequest fleet = CORPOCLAW__FLEET_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;

	if (cli_ask(CLIENT_NEVER_START, AGENT_REQUEST(FLEET, .fleet = &fleet), &reply, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (json)
		cli_print_json(message_to_json(&reply->fleet->base));
	else
		print_node(reply->fleet);
	return *reply->fleet->refusal ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

/* An old report that is published again is signed all the same. */
static void hear(void *call, json_t *node, const Corpoclaw__Event *event, bool believed)
{
	json_auto_t *action = message_to_json(&event->admin->base),
		    *time = json_string(event_time_format(event->time_ns, 3).text);
	const char *last = json_member_text(node, "time");

	if (!believed || !event->admin->fleet ||
	    event->time_ns < ((const struct roll_call *)call)->since_ns ||
	    strcmp(json_string_value(time), last) < 0)
		return;
	json_object_set(node, "state", json_object_get(action, "fleet"));
	json_object_set(node, "time", time);
}

static const char *text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : "-";
}

static void print_row(const json_t *node)
{
	const json_t *state = json_object_get(node, "state");
	_cleanup_buffer_ struct buffer row = {};
	_cleanup_free_ char *shown = NULL;

	buffer_printf(&row, "%-24s ", text_of(node, "node"));
	if (json_is_object(state))
		buffer_printf(&row, "%6lld  %-7s %-*.*s  %-*.*s%s",
		              json_integer_value(json_object_get(state, "serial")),
		              text_of(state, "stage"), SHORT_DIGEST, SHORT_DIGEST,
		              text_of(state, "bundle_digest"), SHORT_DIGEST, SHORT_DIGEST,
		              text_of(state, "enforced_digest"),
		              json_is_true(json_object_get(state, "refusing"))
		                      ? "  refuses its file"
		                      : "");
	else
		buffer_printf(&row, "has not reported");
	shown = text_escaped(row.data);
	puts(shown);
}

static int show_fleet(struct roll_call *call, bool json)
{
	json_auto_t *nodes = NULL;
	const char *digest = NULL;
	struct error err;
	int r = roll_call_prepare(call, &err) ?: roll_call_start(call, NULL, &err);
	bool agree;
	json_t *node;
	size_t i;

	while (!r && !call->caught_up)
		r = roll_call_listen(call, UINT64_MAX, hear, call, &err);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	roll_call_warn(call);
	nodes = roll_call_list(call);
	agree = json_array_size(nodes);
	json_array_foreach(nodes, i, node) {
		json_auto_t *unknown = json_pack("{sn sn}", "state", "time");
		const json_t *state = json_object_get(node, "state");

		digest = digest ?: text_of(state, "bundle_digest");
		agree &= state && !strcmp(digest, text_of(state, "bundle_digest")) &&
		         !json_is_true(json_object_get(state, "refusing"));
		json_object_update_missing(node, unknown);
	}
	if (json) {
		cli_print_json(json_pack("{sb sb sO}", "ok", agree, "verified", !!call->roster.size,
		                         "nodes", nodes));
	} else {
		printf("%-24s %6s  %-7s %-*s  %s\n", "NODE", "SERIAL", "STAGE", SHORT_DIGEST,
		       "BUNDLE", "ENFORCED");
		json_array_foreach(nodes, i, node)
			print_row(node);
	}
	return agree ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

int command_bundle_status(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw bundle status [--fleet NAME [OPTION]...] [--json]\n\n"
			 "Shows this node's bundle, labels and bars, or the bundle of each node. "
			 "Exits\n"
			 "with 1 if a node refuses its file, has not reported, or differs from the "
			 "rest.\n\n" ROLL_CALL_USAGE "  --json            as one JSON object\n",
		.options = (const struct option[]){ ROLL_CALL_OPTIONS,
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	_cleanup_(roll_call_free) struct roll_call call = ROLL_CALL_INIT;
	bool json = false, remote = false;
	struct error err;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		if (roll_call_take_option(&call, option, &err) < 0)
			return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
		json |= option == 'j';
		remote |= option != 'j';
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT, "unexpected '%s'", argv[optind]);
	if (remote && !call.fleet)
		return cli_fail(EXIT_BAD_INPUT, "those options need --fleet NAME");
	return remote ? show_fleet(&call, json) : show_node(json);
}
