/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw approve`. */
#include "agent/approval/show.h"
#include "agent/cli/ask.h"
#include "agent/cli/commands.h"
#include "agent/cli/log_filter.h"
#include "evidence/event_json.h"

static const char usage[] =
	"Usage: corpoclaw approve [--show ID] [--json]\n"
	"       corpoclaw approve [--deny] ID [--json]\n"
	"       corpoclaw approve --dead-letters [OPTION]...\n"
	"\n"
	"Shows what sandboxes wait to have approved, or answers one question. An\n"
	"answer counts once, for that request alone. Lines that begin with | may be\n"
	"the workload's words. Exits with 1 if the answer was not taken.\n"
	"\n"
	"  --deny         refuse the request\n"
	"  --show ID      show that one alone\n"
	"  --json         a JSON array\n"
	"  --dead-letters show what nobody answered in time, oldest first.\n"
	"                 These narrow it down:\n" LOG_FILTER_USAGE;

/* Collects in `json` if there is one, and else prints. */
static void show(json_t *json, const Corpoclaw__Event *event)
{
	_cleanup_buffer_ struct buffer text = {};
	json_t *entry;

	if (!json) {
		approval_show(&text, event);
		printf("%s\n", text.data);
		return;
	}
	entry = message_to_json(&event->approval->base);
	json_object_update_new(entry,
	                       json_pack("{ss ss ss ss}", "sandbox", event->sandbox, "tenant",
	                                 event->tenant, "user", event->user, "task", event->task));
	json_array_append_new(json, entry);
}

static int call(Corpoclaw__Request *request, enum client_start start, Corpoclaw__Reply **reply,
                struct error *err)
{
	int r = cli_ask(start, request, reply, err);

	if (!r && (*reply)->type_case != CORPOCLAW__REPLY__TYPE_APPROVALS)
		return error_set(err, EPROTO, "the agent gave an answer of another kind");
	return r;
}

static int list(json_t *json, const char *id, Corpoclaw__DeadLetters *dead_letters)
{
	Corpoclaw__ApprovalsRequest listing = CORPOCLAW__APPROVALS_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;
	size_t count;
	int r;

	listing.approval_id = (char *)(id ?: "");
	listing.dead_letters = dead_letters;
	r = call(AGENT_REQUEST(APPROVALS, .approvals = &listing),
	         dead_letters ? CLIENT_START_IF_LOG : CLIENT_START_IF_SANDBOXES, &reply, &err);
	/* Without an agent nothing waits, but only root can start one to read the log. */
	if (r < 0 && (r != -ESRCH || (dead_letters && geteuid() != 0)))
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	count = r ? 0 : reply->approvals->n_events;
	for (size_t i = 0; i < count; i++)
		show(json, reply->approvals->events[i]);
	if (count && reply->approvals->left_out)
		cli_fail(0, "%u more are left out; ask for fewer, as --help says",
		         reply->approvals->left_out);
	if (id && !count)
		return cli_fail(EXIT_CHECK_FAILED, "nothing waits as '%s'", id);
	if (!json && !dead_letters)
		puts(count ? "Answer with `corpoclaw approve ID` or `corpoclaw approve --deny ID`."
		           : "Nothing waits for approval.");
	return EXIT_SUCCESS;
}

static int answer(json_t *json, const char *id, bool deny)
{
	Corpoclaw__ApproveRequest approve = CORPOCLAW__APPROVE_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;
	int r;

	approve.approval_id = (char *)id;
	approve.answer = deny ? CORPOCLAW__APPROVAL_ANSWER__ANSWER_DENY
	                      : CORPOCLAW__APPROVAL_ANSWER__ANSWER_APPROVE;
	r = call(AGENT_REQUEST(APPROVE, .approve = &approve), CLIENT_START_IF_LOG, &reply, &err);
	if (r < 0)
		return cli_fail(r == -EREMOTE || r == -ESRCH ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT,
		                "%s", err.message);
	for (size_t i = 0; i < reply->approvals->n_events; i++)
		show(json, reply->approvals->events[i]);
	return EXIT_SUCCESS;
}

static int list_dead_letters(json_t *json, const struct log_filter *filter)
{
	Corpoclaw__DeadLetters wanted = CORPOCLAW__DEAD_LETTERS__INIT;

	wanted.sandbox = (char *)(filter->sandbox ?: "");
	wanted.tenant = (char *)(filter->tenant ?: "");
	wanted.task = (char *)(filter->task ?: "");
	wanted.since_ns = filter->since_ns;
	wanted.until_ns = filter->until_ns;
	return list(json, NULL, &wanted);
}

int command_approve(int argc, char **argv)
{
	static const struct option options[] = {
		{ "deny", no_argument, NULL, 'D' },
		{ "show", required_argument, NULL, 'W' },
		{ "dead-letters", no_argument, NULL, 'L' },
		{ "json", no_argument, NULL, 'j' },
		LOG_FILTER_OPTIONS,
		{},
	};
	const struct cli_parser parser = { .usage = usage, .options = options };
	bool deny = false, dead_letters = false, filtered = false;
	struct log_filter filter = {};
	json_auto_t *json = NULL;
	const char *shown = NULL;
	int status, operands;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'D')
			deny = true;
		else if (option == 'W')
			shown = optarg;
		else if (option == 'L')
			dead_letters = true;
		else if (option == 'j')
			json = json ?: json_array();
		else if (cli_filter_option(&filter, option, optarg))
			return EXIT_BAD_INPUT;
		else
			filtered = true;
	}
	operands = argc - optind;
	if (operands + dead_letters + !!shown > 1 || (deny && !operands) ||
	    (filtered && !dead_letters))
		return cli_fail(EXIT_BAD_INPUT, "give one id, --deny and an id, --show and an id, "
		                                "--dead-letters, or nothing; see --help");
	if (dead_letters)
		status = list_dead_letters(json, &filter);
	else
		status = operands ? answer(json, argv[optind], deny) : list(json, shown, NULL);
	if (json && (status == EXIT_SUCCESS || json_array_size(json)))
		cli_print_json(TAKE_PTR(json));
	return status;
}
