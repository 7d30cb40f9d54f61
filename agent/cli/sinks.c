/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw sinks`. It reads the state directory, so it needs no agent. */
#include "agent/audit/log_reader.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/ship/cursor.h"
#include "agent/ship/roster.h"
#include "base/clock.h"
#include "base/json.h"

static const struct cli_parser parser = {
	.usage =
		"Usage: corpoclaw sinks [--json]\n"
		"\n"
		"Shows how far each sink has come, what it refused, and its last error. These are\n"
		"the sinks of the running agent, or else of the last one. Needs root.\n",
	.options = cli_json_option,
};

/* Up to any damage, which `log verify` is there to name. */
static uint64_t find_last_sequence(struct log_reader *reader)
{
	log_reader_seek(reader, INT64_MAX, NULL);
	return reader->chain.head.sequence;
}

static uint64_t find_time(struct log_reader *reader, uint64_t sequence)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;
	const struct log_record *record;

	if (log_reader_seek(reader, sequence, NULL) == 0 &&
	    log_reader_next(reader, &record, NULL) > 0)
		event = log_record_event(record);
	return event ? event->time_ns : 0;
}

static void add_progress(json_t *sink, struct log_reader *reader, uint64_t last)
{
	uint64_t now = clock_ns(CLOCK_REALTIME), lag, since, age_ms;
	struct ship_cursor cursor = {};
	struct error err;
	int r = ship_cursor_read(cli_state_dir(), json_member_text(sink, "name"), &cursor, &err);

	if (r < 0 && r != -ENOENT) {
		cursor.down = true;
		ship_cursor_set_error(&cursor, err.message);
	}
	lag = last - MIN(last, cursor.shipped.sequence);
	since = lag ? cursor.waiting_since_ns ?: find_time(reader, cursor.shipped.sequence + 1) : 0;
	age_ms = since && since < now ? (now - since) / NS_PER_MS : 0;
	json_object_update_new(sink, ship_cursor_to_json(&cursor));
	json_object_del(sink, "created_ns");
	json_object_del(sink, "waiting_since_ns");
	json_object_set_new(sink, "lag_records", json_integer((json_int_t)lag));
	json_object_set_new(sink, "lag_seconds", json_integer((json_int_t)(age_ms / 1000)));
}

static void print_table(const json_t *sinks)
{
	static const char *const numbers[] = { "sequence", "lag_records", "lag_seconds",
		                               "set_aside", "missed" };
	int width = (int)strlen("NAME");
	const json_t *sink;
	size_t i;

	json_array_foreach(sinks, i, sink)
		width = MAX(width, (int)strlen(json_member_text(sink, "name")));
	printf("%-*s  %-10s  %-5s %10s %10s %10s %10s %10s  %s\n", width, "NAME", "TYPE", "STATE",
	       "CURSOR", "LAG", "SECONDS", "SET ASIDE", "MISSED", "LAST ERROR");
	json_array_foreach(sinks, i, sink) {
		printf("%-*s  %-10s  %-5s", width, json_member_text(sink, "name"),
		       json_member_text(sink, "type"),
		       json_is_true(json_object_get(sink, "down")) ? "down" : "up");
		for (size_t j = 0; j < ARRAY_SIZE(numbers); j++)
			printf(" %10lld", json_integer_value(json_object_get(sink, numbers[j])));
		printf("  %s\n",
		       *json_member_text(sink, "error") ? json_member_text(sink, "error") : "-");
	}
}

int command_sinks(int argc, char **argv)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	bool json = cli_only_json(&parser, argc, argv);
	json_auto_t *sinks = NULL;
	struct error err;
	uint64_t last;

	if (roster_read(cli_state_dir(), &sinks, &err) < 0 ||
	    (json_array_size(sinks) &&
	     log_reader_open(cli_state_dir(), LOG_FROM_OLDEST_SEGMENT, &reader, &err) < 0))
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	last = reader ? find_last_sequence(reader) : 0;
	for (size_t i = 0; reader && i < json_array_size(sinks); i++)
		add_progress(json_array_get(sinks, i), reader, last);
	if (json)
		cli_print_json(json_incref(sinks));
	else if (reader)
		print_table(sinks);
	else
		puts("No sink is configured.");
	return EXIT_SUCCESS;
}
