/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/runs.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "agent/detect/event_lines.h"
#include "base/buffer.h"

struct walk {
	const struct log_filter *filter;
	const struct run_reader *reader;
	json_t *open; /* a sandbox's id to the address of its run's state */
};

static void *run_at(const json_t *address)
{
	return (void *)(uintptr_t)json_integer_value(
		address); /* NOLINT(performance-no-int-to-ptr) */
}

static int take(struct walk *walk, const Corpoclaw__Event *event, struct error *err)
{
	const struct run_reader *reader = walk->reader;
	void *run = run_at(json_object_get(walk->open, event->sandbox));

	if (!run && event->type_case == CORPOCLAW__EVENT__TYPE_START &&
	    log_filter_matches(walk->filter, event)) {
		if (json_object_size(walk->open) == RUNS_OPEN_MAX)
			return error_set(err, E2BIG, "over the limit of %d runs at once",
			                 RUNS_OPEN_MAX);
		run = reader->open(reader->context, event);
		if (run)
			json_object_set_new_nocheck(walk->open, event->sandbox,
			                            json_integer((json_int_t)(uintptr_t)run));
	}
	if (!run)
		return 0;
	reader->see(reader->context, run, event);
	if (event->type_case == CORPOCLAW__EVENT__TYPE_STOP) {
		reader->close(reader->context, run, true);
		json_object_del(walk->open, event->sandbox);
	}
	return 0;
}

static int read_log(struct walk *walk, const char *state_dir, struct error *err)
{
	_cleanup_(log_query_closep) struct log_query *query = NULL;
	struct log_filter filter = *walk->filter;
	const struct log_record *record;
	const Corpoclaw__Event *event;
	int r;

	filter.until_ns = 0;
	r = log_query_open(state_dir, &filter, &query, err);
	if (r == -ENOENT)
		return error_set(err, r, "nothing has been logged in %s yet", state_dir);
	while (!r && (r = log_query_next(query, &record, &event, err)) > 0)
		r = take(walk, event, err);
	return r;
}

/* 1 with a line, 0 at the end. */
static int read_line(FILE *stream, struct buffer *line, struct error *err)
{
	int byte;

	buffer_truncate(line, 0);
	while ((byte = getc_unlocked(stream)) != EOF && byte != '\n') {
		if (line->size == EVENT_LINE_MAX)
			return error_set(err, EFBIG, "the line is over the limit of %u MiB",
			                 EVENT_LINE_MAX >> 20);
		*(char *)buffer_extend(line, 1) = (char)byte;
	}
	return ferror(stream) ? error_errno(err, errno, "cannot read") : byte != EOF || line->size;
}

static int read_file(struct walk *walk, const char *path, struct error *err)
{
	FILE *stream = strcmp(path, "-") ? fopen(path, "re") : stdin;
	_cleanup_buffer_ struct buffer line = {};
	size_t number = 0;
	int r = 0;

	if (!stream)
		return error_errno(err, errno, "cannot read %s", path);
	while (!r && (number++, r = read_line(stream, &line, err)) > 0) {
		_cleanup_(arena_free) struct arena arena = {};
		Corpoclaw__Event *event;

		r = event_from_line(line.data ?: "", line.size, &arena, &event, err);
		if (!r && event)
			r = take(walk, event, err);
	}
	if (stream != stdin)
		fclose(stream);
	return r < 0 ? error_wrap(err, r, "%s:%zu", path, number) : 0;
}

int runs_read(const char *file, const char *state_dir, const struct log_filter *filter,
              const struct run_reader *reader, struct error *err)
{
	json_auto_t *open = json_object();
	struct walk walk = { filter, reader, open };
	int r = file ? read_file(&walk, file, err) : read_log(&walk, state_dir, err);

	for (void *at = json_object_iter(open); at; at = json_object_iter_next(open, at))
		reader->close(reader->context, run_at(json_object_iter_value(at)), false);
	return r;
}
