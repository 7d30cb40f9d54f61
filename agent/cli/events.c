/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <poll.h>

#include "agent/audit/event_line.h"
#include "agent/audit/log_reader.h"
#include "agent/cli/colour.h"
#include "agent/cli/commands.h"
#include "agent/cli/log.h"
#include "agent/cli/log_filter.h"
#include "base/alloc.h"
#include "base/text.h"
#include "evidence/decision.h"
#include "evidence/event_json.h"

#define RECHECK_MS 250

static const char usage[] =
	"Usage: corpoclaw events [OPTION]...\n"
	"\n"
	"Shows the log's events, oldest first. The agent need not be running.\n"
	"\n"
	"  --follow       then wait for new ones\n"
	"  --json         one JSON object a line\n"
	"  --pod NAME     only those of pods with this name\n"
	"  --namespace N  only those of pods in this namespace\n"
	"  --type TYPES   only these, such as kill or dns,connection\n" LOG_FILTER_USAGE;

struct query {
	bool follow, json;
	struct log_filter filter;
	const char *pod, *pod_namespace;
	const char **types;
	size_t type_count;
};

static void query_free(struct query *query)
{
	free((void *)query->types);
}

static int add_types(struct query *query, char *list)
{
	_cleanup_free_ const char **known = event_type_names();

	for (const char *type; (type = strsep(&list, ","));) {
		const char **match = known;

		while (*match && strcasecmp(*match, type) != 0)
			match++;
		if (!*match)
			return cli_refuse_word("event type", type, known);
		*ARRAY_PUSH(query->types, query->type_count) = *match;
	}
	return 0;
}

static int parse_options(struct query *query, int argc, char **argv)
{
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ "type", required_argument, NULL, 'y' },
		{ "pod", required_argument, NULL, 'p' },
		{ "namespace", required_argument, NULL, 'n' },
		LOG_FILTER_OPTIONS,
		{},
	};
	const struct cli_parser parser = { .usage = usage, .options = options };

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'f')
			query->follow = true;
		else if (option == 'j')
			query->json = true;
		else if (option == 'p')
			query->pod = optarg;
		else if (option == 'n')
			query->pod_namespace = optarg;
		else if (option == 'y' ? add_types(query, optarg)
		                       : cli_filter_option(&query->filter, option, optarg))
			return EXIT_BAD_INPUT;
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "unexpected '%s'; for one sandbox, use --sandbox ID", argv[optind]);
	return 0;
}

static bool type_is_wanted(const struct query *query, const Corpoclaw__Event *event)
{
	for (size_t i = 0; i < query->type_count; i++)
		if (!strcmp(query->types[i], event_type_name(event)))
			return true;
	/* A person has no use for a checkpoint every few seconds. */
	return !query->type_count &&
	       (query->json || event->type_case != CORPOCLAW__EVENT__TYPE_CHECKPOINT);
}

static bool pod_is_wanted(const struct query *query, const Corpoclaw__Event *event)
{
	if (!event->origin_case)
		return !query->pod && !query->pod_namespace;
	return (!query->pod || !strcmp(query->pod, event->in_pod->pod)) &&
	       (!query->pod_namespace || !strcmp(query->pod_namespace, event->in_pod->namespace_));
}

/* The colour runs from the event's type through its verdict. All before those is our own text. */
static void print_line(const char *line, const Corpoclaw__Event *event, const char *ending)
{
	const Corpoclaw__Decision *decision = event_decision(event);
	enum colour colour = colour_of_verdict(decision->verdict);
	const char *type = strstr(line, event_type_name(event)), *end;

	if (event->type_case == CORPOCLAW__EVENT__TYPE_KILL)
		colour = COLOUR_FATAL;
	else if (!colour && (event->type_case == CORPOCLAW__EVENT__TYPE_DETECTION ||
	                     event->type_case == CORPOCLAW__EVENT__TYPE_LOSS))
		colour = COLOUR_WARNING;
	if (!colour || !type) {
		printf("%s%s\n", line, ending);
		return;
	}
	end = type + strcspn(type, " ");
	for (bool more = decision->verdict; more;) {
		end += strspn(end, " ");
		more = text_starts_with(end, "(guest) ");
		end += strcspn(end, " ");
	}
	printf("%.*s%s%.*s%s%s%s\n", (int)(type - line), line, colour_on(STDOUT_FILENO, colour),
	       (int)(end - type), type, colour_off(STDOUT_FILENO), end, ending);
}

static void show(const struct query *query, const struct log_record *record,
                 const Corpoclaw__Event *event)
{
	_cleanup_buffer_ struct buffer line = {};

	if (!type_is_wanted(query, event) || !pod_is_wanted(query, event))
		return;
	if (query->json) {
		cli_print_json(log_record_to_json(record, event));
	} else {
		event_to_line(&line, event);
		print_line(line.data, event, log_record_lacks_personal(record) ? " (erased)" : "");
	}
}

/* False once nobody reads our output. Without `watch`, which may be -1, this is only slower. */
static bool wait_for_more(int watch)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO }, { .fd = watch, .events = POLLIN } };

	if (fflush(stdout))
		return false;
	poll(waits, ARRAY_SIZE(waits), RECHECK_MS);
	log_watch_clear(watch);
	return !waits[0].revents;
}

static int show_all(const struct query *query, struct log_query *records)
{
	_cleanup_close_ int watch = query->follow ? log_watch_open(cli_state_dir()) : -1;
	int status = EXIT_SUCCESS;
	struct error err;

	while (!ferror(stdout)) {
		const struct log_record *record;
		const Corpoclaw__Event *event;
		int r = log_query_next(records, &record, &event, &err);

		if (r > 0) {
			show(query, record, event);
		} else if (r == -EBADMSG) {
			fflush(stdout);
			status = cli_fail_reading_log(r, &err);
		} else if (r == -ESTALE) {
			fflush(stdout);
			cli_fail(0, "%s", err.message);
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
	_cleanup_(log_query_closep) struct log_query *records = NULL;
	_cleanup_(query_free) struct query query = {};
	struct error err;
	int r = parse_options(&query, argc, argv);

	if (r)
		return r;
	for (bool told = false;; told = true) {
		r = log_query_open(cli_state_dir(), &query.filter, &records, &err);
		if (r != -ENOENT)
			break;
		if (!told)
			cli_fail(0, "nothing has been logged in %s yet", cli_state_dir());
		if (!query.follow || !wait_for_more(-1))
			return EXIT_SUCCESS;
	}
	if (r < 0)
		return cli_fail_reading_log(r, &err);
	if (log_query_oldest(records) > 1)
		cli_fail(0, "the records before number %" PRIu64 " are no longer in the log",
		         log_query_oldest(records));
	return show_all(&query, records);
}
