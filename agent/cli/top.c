/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/top.h"

#include <poll.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "base/clock.h"
#include "base/status_line.h"
#include "evidence/event_json.h"
#include "policy-compiler/values.h"

#define INTERVAL_MS 1000
#define INTERVAL_MIN_MS 250
#define INTERVAL_MAX_MS 60000
#define FIRST_RETRY_MS 5
#define LAST_RETRY_MS 640
#define SAMPLE_MS 300 /* between the two looks that the first rates need */

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw top [ID] [--interval TIME] [--once] [--json]\n"
		 "\n"
		 "Shows your running sandboxes, their open flows and their latest verdicts, until\n"
		 "you press q; root sees everyone's. With the start of an ID, only that one's.\n"
		 "\n"
		 "  --interval TIME  between two looks, from 250ms to 1m; by default 1s\n"
		 "  --once           print all of it once, as it does when not on a terminal\n"
		 "  --json           the same, as one JSON object\n",
	.options = (const struct option[]){ { "interval", required_argument, NULL, 'i' },
	                                    { "once", no_argument, NULL, 'o' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    {} },
};

struct viewer {
	char *sandbox;
	enum client_start start;
	Corpoclaw__Reply *reply; /* NULL while no agent runs */
	struct error err;
};

static void viewer_free(struct viewer *viewer)
{
	message_free(viewer->reply);
}

static Corpoclaw__Overview *overview_of(const struct viewer *viewer)
{
	static Corpoclaw__Overview nothing = CORPOCLAW__OVERVIEW__INIT;

	return viewer->reply ? viewer->reply->overview : &nothing;
}

/* Has the sandboxes asked, and comes back for their answers. */
static int look(struct viewer *viewer)
{
	Corpoclaw__TopRequest top = CORPOCLAW__TOP_REQUEST__INIT;

	top.sandbox = viewer->sandbox;
	for (int pause_ms = FIRST_RETRY_MS;; pause_ms *= 2) {
		int r;

		top.refresh = pause_ms == FIRST_RETRY_MS;
		top.impatient = pause_ms > LAST_RETRY_MS;
		r = cli_ask(viewer->start, AGENT_REQUEST(TOP, .top = &top), &viewer->reply,
		            &viewer->err);
		viewer->start = CLIENT_NEVER_START; /* it must not undo an `agent stop` */
		if (r < 0)
			return r == -ESRCH ? 0 : r;
		if (viewer->reply->type_case != CORPOCLAW__REPLY__TYPE_OVERVIEW)
			return error_set(&viewer->err, EPROTO, "the agent gave no overview");
		if (!viewer->reply->overview->awaited || top.impatient)
			return 0;
		poll(NULL, 0, pause_ms);
	}
}

static int print_once(struct viewer *viewer, bool json)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = look(viewer);

	if (!r && overview_of(viewer)->n_sandboxes) {
		poll(NULL, 0, SAMPLE_MS);
		r = look(viewer);
	}
	if (r < 0)
		return r;
	if (json) {
		cli_print_json(message_to_json(&overview_of(viewer)->base));
		return 0;
	}
	top_draw(overview_of(viewer), (struct top_window){}, &text);
	fputs(text.data, stdout);
	return 0;
}

static int watch(struct viewer *viewer, uint64_t interval_ms)
{
	uint64_t wait_ms = MIN(interval_ms, SAMPLE_MS);
	int r = look(viewer);

	if (r < 0)
		return r;
	top_screen_open();
	while (!r) {
		top_screen_show(overview_of(viewer));
		if (!top_screen_wait(overview_of(viewer), wait_ms))
			break;
		wait_ms = interval_ms;
		r = look(viewer);
	}
	top_screen_close();
	return r;
}

int command_top(int argc, char **argv)
{
	_cleanup_(viewer_free) struct viewer viewer = { .sandbox = "",
		                                        .start = CLIENT_START_IF_SANDBOXES };
	bool once = !fd_takes_escapes(STDOUT_FILENO), json = false;
	uint64_t interval_ms = INTERVAL_MS;
	int option, r;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		once |= option != 'i';
		json |= option == 'j';
		if (option == 'i' &&
		    (policy_parse_duration(optarg, &interval_ms, &viewer.err) < 0 ||
		     interval_ms < INTERVAL_MIN_MS || interval_ms > INTERVAL_MAX_MS))
			return cli_fail(EXIT_BAD_INPUT, "--interval is from 250ms to 1m, not '%s'",
			                optarg);
	}
	if (optind < argc)
		viewer.sandbox = argv[optind++];
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT, "unexpected '%s'; see --help", argv[optind]);
	r = once ? print_once(&viewer, json) : watch(&viewer, interval_ms);
	return r < 0 ? cli_fail(EXIT_BAD_INPUT, "%s", viewer.err.message) : EXIT_SUCCESS;
}
