/* SPDX-License-Identifier: Apache-2.0 */
/* `kill --fleet` and `lift`: an order is signed and published, and the nodes' answers are shown. */
#include "agent/cli/ask.h"
#include "agent/cli/author.h"
#include "agent/cli/bundle.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/cli/roll_call.h"
#include "agent/fleet/order.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define DEFAULT_EXPIRY_MS 3600000
#define DEFAULT_WAIT_MS 60000
#define DURATION_MAX_MS (UINT64_C(30) * 24 * 3600 * 1000)

#define ORDER_OPTIONS                                                                          \
	{ "task", required_argument, NULL, 't' }, { "tenant", required_argument, NULL, 'T' },  \
		{ "all", no_argument, NULL, 'a' }, { "reason", required_argument, NULL, 'r' }, \
		{ "wait", required_argument, NULL, 'w' }, { "json", no_argument, NULL, 'j' },  \
		ROLL_CALL_OPTIONS, AUTHOR_OPTIONS
#define ORDER_USAGE                                                              \
	ROLL_CALL_USAGE AUTHOR_USAGE                                             \
		"  --reason TEXT     for the nodes' logs\n"                      \
		"  --wait TIME       how long to wait for them; by default 1m\n" \
		"  --json            the answers as one JSON object\n"

struct dispatch {
	struct roll_call call;
	struct author_options author;
	Corpoclaw__KillRequest selection;
	struct fleet_order order;
	struct digest_text id;
	uint64_t expiry_ms, wait_ms;
	size_t settled; /* nodes that have said their last word */
	bool json, remote;
};

#define DISPATCH_INIT(what)                            \
	{ .call = ROLL_CALL_INIT,                      \
	  .selection = CORPOCLAW__KILL_REQUEST__INIT,  \
	  .order = { .action = (what), .reason = "" }, \
	  .expiry_ms = DEFAULT_EXPIRY_MS,              \
	  .wait_ms = DEFAULT_WAIT_MS }

static void dispatch_free(struct dispatch *dispatch)
{
	roll_call_free(&dispatch->call);
}

static int parse_duration(const char *option, uint64_t *ms, struct error *err)
{
	if (policy_parse_duration(optarg, ms, err) < 0)
		return error_wrap(err, EINVAL, "%s", option);
	return *ms > DURATION_MAX_MS ? error_set(err, EINVAL, "%s is 30 days at most", option) : 0;
}

static int take_option(struct dispatch *dispatch, int option, struct error *err)
{
	if (option == 't')
		dispatch->selection.task = optarg;
	if (option == 'T')
		dispatch->selection.tenant = optarg;
	if (option == 'r')
		dispatch->order.reason = optarg;
	if (option == 'b')
		dispatch->order.action = ORDER_BAR;
	dispatch->selection.all |= option == 'a';
	dispatch->json |= option == 'j';
	dispatch->remote |= !strchr("tTa", option);
	author_take_option(&dispatch->author, option);
	if (option == 'e')
		return parse_duration("--expires", &dispatch->expiry_ms, err);
	if (option == 'w')
		return parse_duration("--wait", &dispatch->wait_ms, err);
	return roll_call_take_option(&dispatch->call, option, err);
}

static int parse(struct dispatch *dispatch, const struct cli_parser *parser, int argc, char **argv,
                 struct error *err)
{
	int selectors = 0;

	for (int option; (option = cli_next_option(parser, argc, argv)) != -1;) {
		if (take_option(dispatch, option, err) < 0)
			return -EINVAL;
		selectors += !!strchr("tTa", option);
	}
	if (selectors != 1 || optind < argc)
		return error_set(err, EINVAL, "give one of --task, --tenant or --all");
	if (dispatch->remote && !dispatch->call.fleet)
		return error_set(err, EINVAL, "those options need --fleet NAME");
	return target_of_request(&dispatch->selection, &dispatch->order.target, err);
}

static int sign(struct dispatch *dispatch, struct buffer *text, struct error *err)
{
	const struct signed_by by = { .keys = &dispatch->call.config.fleet.order_keys };
	_cleanup_(author_close) struct author author = AUTHOR_INIT;
	_cleanup_(order_free) struct fleet_order written = {};
	struct fleet_order *order = &dispatch->order;
	int r = author_open(&dispatch->author, &author, err);

	snprintf(order->origin.fleet, sizeof(order->origin.fleet), "%s", dispatch->call.fleet);
	order->issued_ns = clock_ns(CLOCK_REALTIME);
	order->expires_ns = order->issued_ns + dispatch->expiry_ms * NS_PER_MS;
	r = r ?: order_write(order, &author, text, err);
	if (r < 0)
		return r;
	if (order_read(text->data, text->size, &by, &written, err) < 0)
		return error_wrap(err, EINVAL, "by the configuration, the nodes would refuse it");
	dispatch->id = written.origin.digest;
	return 0;
}

static bool answer_is(const json_t *node, const char *word)
{
	return !strcmp(json_member_text(node, "answer"), word);
}

/* No signature is to be waited for from a node that the roster lacks. */
static bool is_settled(const json_t *node)
{
	return answer_is(node, "done") || answer_is(node, "refused") || answer_is(node, "unlisted");
}

static void hear(void *context, json_t *node, const Corpoclaw__Event *event, bool believed)
{
	const Corpoclaw__AdminAction *action = event->admin;
	bool done = !strcmp(action->action, "order_done");
	struct dispatch *dispatch = context;
	_cleanup_free_ char *detail = NULL;
	const char *answer = done || !action->sandboxes ? "done" : "killing";
	const char *name = json_string_value(json_object_get(node, "node"));

	if (strcmp(action->subject, dispatch->id.text) != 0 ||
	    (!done && strcmp(action->action, "order") != 0))
		return;
	/* Anyone can publish the order again with a spoilt signature, and have that refused. */
	if ((action->refused || !believed) && json_object_get(node, "answer") &&
	    !(believed && answer_is(node, "unsigned")))
		return;
	if (action->refused)
		answer = "refused";
	if (!believed)
		answer = json_object_get(dispatch->call.listed, name) ? "unsigned" : "unlisted";
	detail = text_escaped(action->refused && believed ? action->detail : "");
	dispatch->settled -= is_settled(node);
	json_object_set_new(node, "answer", json_string(answer));
	json_object_set_new(node, "sandboxes", json_integer(believed ? action->sandboxes : 0));
	json_object_set_new(node, "detail", json_string(detail));
	dispatch->settled += is_settled(node);
}

static bool report(const struct dispatch *dispatch)
{
	json_auto_t *nodes = roll_call_list(&dispatch->call),
		    *silent = json_pack("{ss si ss}", "answer", "silent", "sandboxes", 0, "detail",
	                                "");
	size_t i, done = 0, count = json_array_size(nodes);
	const char *name, *answer, *detail;
	int sandboxes;
	bool ok;
	json_t *node;

	json_array_foreach(nodes, i, node) {
		json_object_update_missing(node, silent);
		if (json_unpack(node, "{ss ss si ss}", "node", &name, "answer", &answer,
		                "sandboxes", &sandboxes, "detail", &detail) < 0)
			continue;
		done += !strcmp(answer, "done");
		if (dispatch->json)
			continue;
		printf("%s: %s%s%s", name, answer, *detail ? ": " : "", detail);
		printf(sandboxes ? ", %d sandbox(es)\n" : "\n", sandboxes);
	}
	ok = dispatch->call.caught_up && count && done == count;
	if (dispatch->json)
		cli_print_json(json_pack("{sb sb ss sO}", "ok", ok, "verified",
		                         !!dispatch->call.roster.size, "order", dispatch->id.text,
		                         "nodes", nodes));
	else
		printf("%zu of %zu nodes have carried out the order %s\n", done, count,
		       dispatch->id.text);
	return ok;
}

static int send_order(struct dispatch *dispatch)
{
	struct roll_call *call = &dispatch->call;
	_cleanup_buffer_ struct buffer text = {};
	uint64_t deadline;
	struct error err;
	int r = roll_call_prepare(call, &err) ?: sign(dispatch, &text, &err);

	r = r ?: roll_call_start(call, &text, &err);
	while (!r && !call->published)
		r = roll_call_listen(call, UINT64_MAX, hear, dispatch, &err);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "the order is not out: %s", err.message);
	deadline = clock_ns(CLOCK_MONOTONIC) + dispatch->wait_ms * NS_PER_MS;
	while (!r && !(call->caught_up && dispatch->settled &&
	               dispatch->settled == json_object_size(call->nodes)))
		r = roll_call_listen(call, deadline, hear, dispatch, &err);
	if (r < 0 && r != -EAGAIN)
		cli_fail(0, "the order is out, but the answers cannot be read: %s", err.message);
	else if (!call->caught_up)
		cli_fail(0,
		         "the order is out, but not all of the log's topic was read in that time");
	roll_call_warn(call);
	return report(dispatch) ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

int command_kill_fleet(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw kill (--task ID | --tenant T | --all) --fleet NAME "
			 "--key KEY "
			 "[OPTION]...\n\n"
			 "Orders every node to kill that work, and shows their answers. Exits with "
			 "1 unless\n"
			 "all have carried it out, and with 2 if the order did not go out.\n\n"
			 "  --bar             also refuse such work until `corpoclaw lift`\n"
			 "  --expires TIME    a node that hears of it later kills nothing; by "
			 "default 1h\n" ORDER_USAGE,
		.options = (const struct option[]){ { "bar", no_argument, NULL, 'b' },
		                                    { "expires", required_argument, NULL, 'e' },
		                                    ORDER_OPTIONS,
		                                    {} },
	};
	_cleanup_(dispatch_free) struct dispatch dispatch = DISPATCH_INIT(ORDER_KILL);
	struct error err;

	if (parse(&dispatch, &parser, argc, argv, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	return send_order(&dispatch);
}

int command_lift(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw lift (--task ID | --tenant T | --all) [--fleet NAME "
			 "--key KEY "
			 "[OPTION]...]\n\n"
			 "Lifts the bar that `kill --bar` placed with the same words, on this node "
			 "or on\n"
			 "all. --all lifts the bar on all work, and no other.\n\n" ORDER_USAGE,
		.options = (const struct option[]){ ORDER_OPTIONS, {} },
	};
	_cleanup_(dispatch_free) struct dispatch dispatch = DISPATCH_INIT(ORDER_LIFT);
	Corpoclaw__FleetRequest fleet = CORPOCLAW__FLEET_REQUEST__INIT;
	struct error err;
	int r = parse(&dispatch, &parser, argc, argv, &err);

	if (!r && dispatch.remote)
		return send_order(&dispatch);
	fleet.lift = &dispatch.selection;
	r = r ?: cli_ask(CLIENT_START_IF_LOG, AGENT_REQUEST(FLEET, .fleet = &fleet), NULL, &err);
	return r < 0 ? cli_fail(r == -EREMOTE ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
	                        err.message)
	             : EXIT_SUCCESS;
}
