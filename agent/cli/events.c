/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <poll.h>
#include <sys/inotify.h>

#include "agent/audit/event_json.h"
#include "agent/audit/event_line.h"
#include "agent/audit/event_time.h"
#include "agent/audit/log_reader.h"
#include "agent/cli/commands.h"
#include "agent/cli/log_failure.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define RECHECK_MS 250

static const char usage[] =
	"Usage: corpoclaw events [OPTION]...\n"
	"\n"
	"Shows the log's events, oldest first. The agent need not be running.\n"
	"\n"
	"  --follow       then wait for new ones\n"
	"  --json         one JSON object a line\n"
	"  --sandbox ID   only this sandbox's\n"
	"  --tenant T     only this tenant's\n"
	"  --task ID      only this task's\n"
	"  --type TYPES   only these, such as kill or dns,connection\n"
	"  --since TIME   from 2026-01-31T09:00:00Z, 2026-01-31 (local time), or 10m, 2h, 7d ago\n";

struct query {
	bool follow, json;
	const char *sandbox, *tenant, *task;
	const char **types;
	size_t type_count;
	uint64_t since_ns;
};

static void query_free(struct query *query)
{
	free((void *)query->types);
}

static int add_types(struct query *query, char *list)
{
	_cleanup_free_ const char **known = event_type_names();

	for (const char *type; (type = strsep(&list, ","));) {
		_cleanup_buffer_ struct buffer choices = {};
		const char **match = known;

		for (; *match && strcasecmp(*match, type) != 0; match++)
			buffer_printf(&choices, "%s%s", match == known ? "" : ", ", *match);
		if (!*match)
			return cli_fail(EXIT_BAD_INPUT, "unknown event type '%s'; the types are %s",
			                type, choices.data);
		*ARRAY_PUSH(query->types, query->type_count) = *match;
	}
	return 0;
}

static int parse_options(struct query *query, int argc, char **argv)
{
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ "sandbox", required_argument, NULL, 's' },
		{ "tenant", required_argument, NULL, 't' },
		{ "task", required_argument, NULL, 'k' },
		{ "type", required_argument, NULL, 'y' },
		{ "since", required_argument, NULL, 'n' },
		{},
	};
	const struct cli_parser parser = { .usage = usage, .options = options };

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'f')
			query->follow = true;
		else if (option == 'j')
			query->json = true;
		else if (option == 's')
			query->sandbox = optarg;
		else if (option == 't')
			query->tenant = optarg;
		else if (option == 'k')
			query->task = optarg;
		else if (option == 'y' && add_types(query, optarg))
			return EXIT_BAD_INPUT;
		else if (option == 'n' &&
		         event_time_parse(optarg, clock_ns(CLOCK_REALTIME), &query->since_ns) < 0)
			return cli_fail(EXIT_BAD_INPUT,
			                "--since: '%s' is not a time; write 2026-01-31T09:00:00Z, "
			                "2026-01-31, or an age such as 10m, 2h or 7d",
			                optarg);
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "unexpected '%s'; for one sandbox, use --sandbox ID", argv[optind]);
	return 0;
}

static bool passes(const char *wanted, const char *value)
{
	return !wanted || !strcmp(wanted, value);
}

static bool query_matches(const struct query *query, const Corpoclaw__Event *event)
{
	bool type_wanted = !query->type_count;

	for (size_t i = 0; i < query->type_count; i++)
		type_wanted |= passes(query->types[i], event_type_name(event));
	return type_wanted && event->time_ns >= query->since_ns &&
	       passes(query->sandbox, event->sandbox) && passes(query->tenant, event->tenant) &&
	       passes(query->task, event->task);
}

static int show(const struct query *query, const Corpoclaw__Record *record)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event =
		corpoclaw__event__unpack(NULL, record->event.len, record->event.data);
	_cleanup_buffer_ struct buffer line = {};

	if (!event)
		return cli_fail(EXIT_CHECK_FAILED, "record %" PRIu64 " holds no event",
		                record->sequence);
	if (!query_matches(query, event))
		return 0;
	if (query->json) {
		cli_print_json(event_to_json(record, event));
	} else {
		event_to_line(&line, event);
		puts(line.data);
	}
	return 0;
}

/* False once nobody reads our output. Without `watch`, which may be -1, this is only slower. */
static bool wait_for_more(int watch)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO }, { .fd = watch, .events = POLLIN } };
	char notices[4096];

	if (fflush(stdout))
		return false;
	poll(waits, ARRAY_SIZE(waits), RECHECK_MS);
	while (watch >= 0 && read(watch, notices, sizeof(notices)) > 0)
		continue;
	return !waits[0].revents;
}

static int watch_log(void)
{
	_cleanup_free_ char *path = xasprintf("%s/" LOG_FOLDER, cli_state_dir());
	int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (watch >= 0)
		inotify_add_watch(watch, path, IN_MODIFY);
	return watch;
}

static int show_all(const struct query *query, struct log_reader *reader)
{
	_cleanup_close_ int watch = query->follow ? watch_log() : -1;
	int status = EXIT_SUCCESS;
	struct error err;

	if (reader->segments.count && reader->segments.firsts[0] > 1)
		cli_fail(0, "the records before number %" PRIu64 " are no longer in the log",
		         reader->segments.firsts[0]);
	while (!ferror(stdout)) {
		const Corpoclaw__Record *record;
		int r = log_reader_next(reader, &record, &err);

		if (r > 0) {
			status = show(query, record) ?: status;
		} else if (r == -EBADMSG) {
			fflush(stdout);
			status = cli_fail_reading_log(r, &err);
			log_reader_skip_damage(reader);
		} else if (r < 0) {
			return cli_fail_reading_log(r, &err);
		} else if (!query->follow || !wait_for_more(watch)) {
			break;
		}
	}
	return status;
}

int command_events(int argc, char **argv)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	_cleanup_(query_free) struct query query = {};
	struct error err;
	int r = parse_options(&query, argc, argv);

	if (r)
		return r;
	for (bool told = false;; told = true) {
		r = log_reader_open(cli_state_dir(), LOG_FROM_OLDEST_SEGMENT, &reader, &err);
		if (r != -ENOENT)
			break;
		if (!told)
			cli_fail(0, "nothing has been logged in %s yet", cli_state_dir());
		if (!query.follow || !wait_for_more(-1))
			return EXIT_SUCCESS;
	}
	return r < 0 ? cli_fail_reading_log(r, &err) : show_all(&query, reader);
}
