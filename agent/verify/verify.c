/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/verify/verify.h"

#include <inttypes.h>

#include "agent/audit/log_reader.h"
#include "agent/verify/spans.h"
#include "base/alloc.h"
#include "base/status_line.h"

#define TRIES_MAX 100

/* Records that say why others are gone. They count once a believed checkpoint covers them. */
struct traces {
	struct spans erased, expired;
};

struct walk {
	struct verify_basis *basis;
	struct verification *result;
	struct log_reader *reader;
	size_t held_passed;
	uint64_t matched;    /* the size of the last checkpoint that agreed with the records */
	uint64_t unbelieved; /* the first checkpoint record since the last believed one */
	struct spans erased;
	struct traces unsigned_traces, traces;
};

#define FAIL(walk, word, record, ...)                                      \
	({                                                                 \
		(walk)->result->status = (word);                           \
		(walk)->result->bad_record = (record);                     \
		error_set(&(walk)->result->problem, EBADMSG, __VA_ARGS__); \
	})

static void walk_free(struct walk *walk)
{
	log_reader_closep(&walk->reader);
	spans_free(&walk->erased);
	spans_free(&walk->unsigned_traces.erased);
	spans_free(&walk->unsigned_traces.expired);
	spans_free(&walk->traces.erased);
	spans_free(&walk->traces.expired);
}

static void accept_traces(struct walk *walk)
{
	spans_absorb(&walk->traces.erased, &walk->unsigned_traces.erased);
	spans_absorb(&walk->traces.expired, &walk->unsigned_traces.expired);
}

/* Whether it agrees with the records so far, which are as many as it covers. */
static int compare(struct walk *walk, const char *name, const char *note,
                   const struct checkpoint *says, uint64_t vouched, bool *believed)
{
	struct checkpoint own;

	chain_describe(&walk->reader->chain, &own);
	*believed = trust_judge(&walk->basis->trust, note, says);
	if (!hash_equal(&own.root, &says->root) || own.tenant_count != says->tenant_count ||
	    !hash_equal(&own.tenants_root, &says->tenants_root)) {
		walk->result->bad_up_to = says->size;
		return FAIL(
			walk, "damaged", vouched + 1,
			"%s is not a checkpoint of these records: something from record %" PRIu64
			" to %" PRIu64 " was rewritten, and its hashes with it",
			name, vouched + 1, says->size);
	}
	walk->matched = says->size;
	if (*believed) {
		walk->result->signed_records = says->size;
		walk->result->unsigned_events = 0;
		walk->unbelieved = 0;
		accept_traces(walk);
	}
	return 0;
}

static int pass_held(struct walk *walk)
{
	const struct verify_basis *basis = walk->basis;
	uint64_t size = walk->reader->chain.head.sequence;

	for (; walk->held_passed < basis->held_count; walk->held_passed++) {
		const struct held_checkpoint *held = &basis->held[walk->held_passed];
		bool believed;

		if (held->says.size > size)
			break;
		if (held->says.size < size) {
			/* It can still hand over to the key that signs what is left. */
			trust_judge(&walk->basis->trust, held->note, &held->says);
			walk->result->expired_checkpoints++;
		} else if (compare(walk, held->path, held->note, &held->says,
		                   walk->result->first_record - 1, &believed) < 0) {
			/* Whoever has the key can redo the log's own checkpoints too. */
			return -EBADMSG;
		}
	}
	return 0;
}

static int pass_checkpoint(struct walk *walk, uint64_t sequence, const char *note)
{
	struct verification *result = walk->result;
	struct checkpoint says;
	bool believed;
	char name[48];

	snprintf(name, sizeof(name), "record %" PRIu64, sequence);
	/* No hash covers the version, and the first header is the same in both. */
	if (walk->reader->segment.version == 1)
		return FAIL(walk, "damaged", walk->reader->segment.first,
		            "%s is a checkpoint, in a segment whose version has none", name);
	if (checkpoint_parse(note, &says, NULL) < 0 || says.size != sequence - 1)
		return FAIL(walk, "damaged", sequence,
		            "%s is not a checkpoint of the records before it", name);
	if (compare(walk, name, note, &says,
	            MAX(walk->basis->trust.count ? result->signed_records : walk->matched,
	                result->first_record - 1),
	            &believed) < 0)
		return -EBADMSG;
	if (result->signed_records != says.size && !walk->unbelieved)
		walk->unbelieved = sequence;
	return 0;
}

static void note_trace(struct walk *walk, const Corpoclaw__AdminAction *action)
{
	struct traces *traces = &walk->unsigned_traces;
	struct spans *spans = NULL;

	if (!strcmp(action->action, "erase"))
		spans = &traces->erased;
	else if (!strcmp(action->action, "expire"))
		spans = &traces->expired;
	for (size_t i = 0; spans && !action->refused && i + 1 < action->n_records; i += 2)
		spans_add(spans, action->records[i], action->records[i + 1]);
}

static int pass_record(struct walk *walk, const struct log_record *record)
{
	/* The log's records about itself have no tenant, so no other needs unpacking. */
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event =
		*record->tenant ? NULL : log_record_event(record);
	uint64_t sequence = record->fields.sequence;

	if (walk->basis->head && hash_equal(walk->basis->head, &record->hash))
		walk->result->head_found_at = sequence;
	if (log_record_lacks_personal(record)) {
		spans_add(&walk->erased, sequence, sequence);
		walk->result->erased_records++;
	}
	if (event && event->type_case == CORPOCLAW__EVENT__TYPE_CHECKPOINT)
		return pass_checkpoint(walk, sequence, event->checkpoint->note);
	if (event && event->type_case == CORPOCLAW__EVENT__TYPE_ADMIN)
		note_trace(walk, event->admin);
	walk->result->unsigned_events++;
	return 0;
}

static int read_through(struct walk *walk)
{
	struct verification *result = walk->result;
	struct log_reader *reader = walk->reader;
	const struct log_record *record;
	int r;

	if (!reader->segments.count)
		return FAIL(walk, "damaged", 1,
		            "%s/" LOG_FOLDER ": record 1: every segment is missing",
		            reader->state_dir);
	do {
		status_line_count("record", reader->chain.head.sequence);
		r = log_reader_next(reader, &record, &result->problem);
		if (r >= 0 && (pass_held(walk) < 0 || (r && pass_record(walk, record) < 0)))
			return -EBADMSG;
	} while (r > 0);
	if (r == -EBADMSG) {
		result->status = "damaged";
		result->bad_record = MAX(reader->chain.head.sequence + 1, result->first_record);
		result->bad_segment = reader->segment.first;
		result->bad_offset = reader->segment.frames.offset;
	}
	return r;
}

static int check_traces(struct walk *walk)
{
	_cleanup_(spans_free) struct spans gone = {};
	uint64_t last_gone = walk->result->first_record - 1, untraced;

	if (!walk->basis->trust.count)
		accept_traces(walk);
	/* The traces of earlier expiries may have expired in their turn. */
	if (last_gone)
		spans_add(&gone, last_gone, last_gone);
	if (spans_first_outside(&gone, &walk->traces.expired)) {
		untraced = 1;
		for (size_t i = 0; i < walk->traces.expired.count; i++)
			if (walk->traces.expired.items[i].last < last_gone)
				untraced = MAX(untraced, walk->traces.expired.items[i].last + 1);
		return FAIL(walk, "damaged", untraced,
		            "records %" PRIu64 " to %" PRIu64
		            " are missing, and no signed record says that they expired",
		            untraced, last_gone);
	}
	untraced = spans_first_outside(&walk->erased, &walk->traces.erased);
	if (untraced)
		return FAIL(walk, "damaged", untraced,
		            "record %" PRIu64
		            ": its personal fields are gone, and no signed record "
		            "says that they were erased",
		            untraced);
	return 0;
}

static int conclude(struct walk *walk)
{
	const struct verify_basis *basis = walk->basis;
	const struct verification *result = walk->result;
	uint64_t size = walk->reader->chain.head.sequence;

	if (walk->held_passed < basis->held_count) {
		const struct held_checkpoint *longest = &basis->held[basis->held_count - 1];

		return FAIL(walk, "cut-off", size + 1,
		            "the log ends at record %" PRIu64 ", but %s covers %" PRIu64, size,
		            longest->path, longest->says.size);
	}
	if (basis->trust.count && (walk->unbelieved || !result->signed_records))
		return FAIL(walk, "untrusted", walk->unbelieved,
		            "the key signed nothing after record %" PRIu64
		            ": the rest was forged, or this is not the log's key",
		            MAX(result->signed_records, result->first_record - 1));
	if (check_traces(walk) < 0)
		return -EBADMSG;
	if (basis->head && !result->head_found_at)
		return FAIL(
			walk, "head-missing", 0,
			"no record has the hash %s: the log was cut off or rewritten, or this is "
			"another log",
			hash_hex(basis->head).text);
	if (basis->given_count && result->expired_checkpoints >= basis->given_count)
		return FAIL(
			walk, "head-missing", 0,
			"%s is older than every record that is left, so it shows nothing; use a "
			"later checkpoint",
			basis->held[basis->given_count - 1].path);
	return 0;
}

static int by_size(const void *a, const void *b)
{
	uint64_t left = ((const struct held_checkpoint *)a)->says.size,
		 right = ((const struct held_checkpoint *)b)->says.size;

	return (left > right) - (left < right);
}

static int verify_once(const char *state_dir, struct verify_basis *basis, struct verification *out,
                       struct error *err)
{
	_cleanup_(walk_free) struct walk walk = { .basis = basis, .result = out };
	int r;

	*out = (struct verification){ .first_record = 1 };
	if (basis->held_count)
		qsort(basis->held, basis->held_count, sizeof(*basis->held), by_size);
	r = log_reader_open(state_dir, LOG_FROM_OLDEST_SEGMENT, &walk.reader, err);
	if (r == -ENOENT) {
		FAIL(&walk, "absent", 0,
		     "there is no log in %s; check --state-dir or CORPOCLAW_STATE_DIR", state_dir);
		return 0;
	}
	if (r < 0)
		return r;
	if (walk.reader->segments.count)
		out->first_record = MAX(walk.reader->segments.firsts[0], 1);
	/* A later header is vouched for by the checkpoints after it; the first has nothing to say.
	 */
	walk.reader->trust_next_header = out->first_record > 1;

	r = read_through(&walk);
	out->head = walk.reader->chain.head;
	if (r < 0 && r != -EBADMSG)
		return error_set(err, r, "%s", out->problem.message);
	if (r < 0 || conclude(&walk) < 0)
		return 0;
	out->ok = true;
	out->torn_size = log_reader_torn_size(walk.reader);
	out->status = out->torn_size ? "torn" : "intact";
	return 0;
}

int verify_log(const char *state_dir, struct verify_basis *basis, struct verification *out,
               struct error *err)
{
	int r = -ESTALE;

	/* If retention overtakes it, what is left has to account for what has gone. */
	for (int tries = 0; r == -ESTALE && tries < TRIES_MAX; tries++)
		r = verify_once(state_dir, basis, out, err);
	return r;
}
