/* SPDX-License-Identifier: Apache-2.0 */
/* Segment by segment: the stretches that its index picks or, without one, all of it. */
#include "agent/audit/query.h"

#include <fcntl.h>
#include <inttypes.h>

#include "agent/audit/log_reader.h"
#include "agent/store/index.h"
#include "base/alloc.h"
#include "base/status_line.h"

struct log_query {
	const struct log_filter *filter;
	struct log_reader *reader;
	Corpoclaw__Event *event;
	uint64_t oldest;

	char *index_path; /* NULL if the filter lets everything through */
	bool indexed;     /* the members below are in use, and not `reader` */
	struct index_selection selection;
	size_t stretch;
	uint64_t next; /* the sequence number that `segment` gives next; 0 until it is open */
	struct segment_reader segment;
};

static bool passes(const char *wanted, const char *value)
{
	return !wanted || !strcmp(wanted, value);
}

bool log_filter_matches(const struct log_filter *filter, const Corpoclaw__Event *event)
{
	return filter_meets(filter, event->time_ns, event->time_ns) &&
	       passes(filter->sandbox, event->sandbox) && passes(filter->tenant, event->tenant) &&
	       passes(filter->task, event->task);
}

static bool enter_indexed(struct log_query *query, uint64_t first)
{
	_cleanup_close_ int dir =
		query->index_path ? open(query->index_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
				  : -1;
	struct index_selection *selection = &query->selection;

	query->stretch = query->next = 0;
	query->indexed =
		dir >= 0 &&
		index_select(query->reader->dir, dir, first, query->filter, selection) == 0 &&
		(!selection->count || segment_open(query->reader->dir, first, &query->segment,
	                                           &(struct frame){}, NULL) == 0);
	return query->indexed;
}

int log_query_open(const char *state_dir, const struct log_filter *filter, struct log_query **out,
                   struct error *err)
{
	struct log_reader *reader;
	int r = log_reader_open(state_dir, LOG_FROM_OLDEST_SEGMENT, &reader, err);
	struct log_query *query;

	if (r < 0)
		return r;
	*out = query = xcalloc(1, sizeof(*query));
	*query = (struct log_query){
		.filter = filter,
		.reader = reader,
		.oldest = reader->segments.count ? reader->segments.firsts[0] : 1,
		.segment = SEGMENT_READER_INIT,
	};
	if (filter->sandbox || filter->tenant || filter->task || filter->since_ns ||
	    filter->until_ns)
		query->index_path = xasprintf("%s/" INDEX_FOLDER, state_dir);
	return 0;
}

/* Whatever is amiss at `sequence`, the reader that checks everything will say what it is. */
static int scan_from(struct log_query *query, uint64_t sequence, struct error *err)
{
	int r = log_reader_seek(query->reader, sequence, err);

	query->indexed = false;
	segment_close(&query->segment);
	if (!r && query->reader->chain.head.sequence >= sequence)
		return log_reader_expired(sequence, query->reader->chain.head.sequence, err);
	return r;
}

/* 0 once the reader has taken over. */
static int next_indexed(struct log_query *query, const struct log_record **record,
                        struct error *err)
{
	struct index_selection *selection = &query->selection;
	struct segment_reader *segment = &query->segment;

	for (;;) {
		const struct stretch *stretch;

		if (query->stretch == selection->count) {
			uint64_t following = selection->next;

			if (!enter_indexed(query, following))
				return scan_from(query, following, err);
			continue;
		}
		stretch = &selection->stretches[query->stretch];
		if (query->next < stretch->first) {
			frame_reader_seek(&segment->frames, stretch->offset);
			query->next = stretch->first;
		}
		if (segment_next(segment, NULL) <= 0 ||
		    segment->record.fields.sequence != query->next)
			return scan_from(query, query->next, err);
		query->stretch += ++query->next >= stretch->next;
		*record = &segment->record;
		return 1;
	}
}

static int next_candidate(struct log_query *query, const struct log_record **record,
                          struct error *err)
{
	for (;;) {
		bool fell_back = query->indexed;
		int r = query->indexed ? next_indexed(query, record, err) : 0;

		if (r)
			return r;
		r = log_reader_next(query->reader, record, err);
		if (r <= 0 || fell_back ||
		    (*record)->fields.sequence != query->reader->segment.first ||
		    !enter_indexed(query, query->reader->segment.first))
			return r;
	}
}

int log_query_next(struct log_query *query, const struct log_record **record,
                   const Corpoclaw__Event **event, struct error *err)
{
	struct record_keys keys;
	int r;

	while ((r = next_candidate(query, record, err)) > 0) {
		status_line_count("record", (*record)->fields.sequence);
		if (record_keys_read(*record, &keys) && !record_keys_match(&keys, query->filter))
			continue;
		event_free_unpackedp(&query->event);
		*event = query->event = log_record_event(*record);
		if (!*event)
			return error_set(err, EBADMSG, "record %" PRIu64 " holds no event",
			                 (*record)->fields.sequence);
		if (log_filter_matches(query->filter, *event))
			return 1;
	}
	if (r == -EBADMSG)
		log_reader_skip_damage(query->reader);
	return r;
}

uint64_t log_query_oldest(const struct log_query *query)
{
	return query->oldest;
}

void log_query_close(struct log_query *query)
{
	event_free_unpackedp(&query->event);
	index_selection_free(&query->selection);
	segment_close(&query->segment);
	log_reader_close(query->reader);
	free(query->index_path);
	free(query);
}
