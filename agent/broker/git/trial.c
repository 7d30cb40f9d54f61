/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/trial.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

static void fail(struct trial *trial, const char *fault)
{
	trial->fault = fault;
	trial->is_over = true;
}

static enum ref_change change_of(const struct ref_update *update)
{
	if (object_id_is_zero(&update->new))
		return CHANGE_DELETE;
	/* The server makes the change only if the ref is at `old`, or absent as that says. */
	if (object_id_is_zero(&update->old))
		return CHANGE_CREATE;
	if (!object_id_compare(&update->old, &update->new))
		return CHANGE_FORWARD;
	return strncasecmp(update->ref, "refs/tags/", strlen("refs/tags/")) ? CHANGE_UNPROVEN
	                                                                    : CHANGE_MOVE_TAG;
}

void trial_check_rights(struct trial *trial)
{
	for (size_t i = 0; i < trial->updates.count; i++) {
		struct ref_update *update = &trial->updates.items[i];
		enum ref_right right = git_ref_right(trial->entry, update->ref);

		update->is_marked = right == REF_MARKED;
		if (right == REF_REFUSED)
			update->refusal = "the policy does not allow a push to this ref";
		else if (!trial->token_allows(trial->context, update->ref))
			update->refusal = "the token does not allow a push to this ref";
		trial->is_refused |= !!update->refusal;
	}
}

static bool any_is_unproven(const struct updates *updates)
{
	for (size_t i = 0; i < updates->count; i++)
		if (updates->items[i].change == CHANGE_UNPROVEN)
			return true;
	return false;
}

/* A server that takes shallow updates would forget the parents of such a commit. */
static bool cuts_own_history(const struct trial *trial)
{
	const struct updates *updates = &trial->updates;
	struct object_id id;

	for (size_t i = 0; i < updates->shallows.count; i++)
		if (object_id_parse(updates->shallows.items[i], updates->id_size, &id) &&
		    history_find(trial->history, &id))
			return true;
	return false;
}

static void prove(struct trial *trial)
{
	struct edge edge;

	if (cuts_own_history(trial)) {
		history_free(TAKE_PTR(trial->history));
		trial->is_over = true;
		return;
	}
	for (size_t i = 0; i < trial->updates.count; i++) {
		struct ref_update *update = &trial->updates.items[i];

		if (update->change == CHANGE_UNPROVEN &&
		    history_descends(trial->history, &update->new, &update->old, &edge))
			update->change = CHANGE_FORWARD;
	}
	trial->is_over |= !any_is_unproven(&trial->updates);
}

/* No more will be read. */
static void conclude(struct trial *trial)
{
	const struct updates *updates = &trial->updates;

	trial->is_over = true;
	if (trial->pack)
		prove(trial);
	else if (updates->part != UPDATES_WHOLE || updates_need_pack(updates))
		fail(trial, "it is cut short");
}

static void read_pack(struct trial *trial, const char *data, size_t size)
{
	enum pack_progress progress = pack_feed(trial->pack, data, size);

	if (progress == PACK_OVER) {
		conclude(trial);
	} else if (progress == PACK_PAST_COMMITS && !trial->tried_early) {
		trial->tried_early = true;
		prove(trial);
	}
}

/* A server that expects more commands or options there cannot read "PACK" as one. */
static void begin_pack(struct trial *trial, const char *data, size_t size)
{
	if (!updates_need_pack(&trial->updates))
		return size ? fail(trial, "something follows its commands") : (void)0;
	if (size < 4)
		return;
	if (memcmp(data, "PACK", 4) != 0)
		return fail(trial, "no pack follows its commands");
	if (!any_is_unproven(&trial->updates)) {
		trial->is_over = true;
		return;
	}
	trial->history = history_new(trial->updates.id_size);
	trial->pack = pack_new(trial->history, trial->updates.id_size);
	read_pack(trial, data, size);
}

static void read_plain(struct trial *trial, const char *data, size_t size)
{
	struct updates *updates = &trial->updates;
	const char *fault;

	trial->plain_size += size;
	if (trial->pack)
		return read_pack(trial, data, size);
	buffer_append(&trial->start, data, size);
	if (updates->part != UPDATES_WHOLE) {
		fault = updates_read(updates, trial->start.data, trial->start.size);
		if (fault)
			return fail(trial, fault);
		if (updates->part != UPDATES_WHOLE)
			return;
		for (size_t i = 0; i < updates->count; i++)
			updates->items[i].change = change_of(&updates->items[i]);
		trial_check_rights(trial);
		trial->is_over = trial->is_refused;
	}
	if (!trial->is_over)
		begin_pack(trial, trial->start.data + updates->size,
		           trial->start.size - updates->size);
}

/* Servers differ on what follows a first gzip member, so that has to hold all that is judged. */
static void read_gzip(struct trial *trial, const void *data, size_t size)
{
	z_stream *stream = &trial->inflater;
	uint8_t piece[16384];
	int r;

	if (!trial->inflating && inflateInit2(stream, GZIP_WINDOW_BITS) != Z_OK)
		return fail(trial, "there is no memory to decode it");
	trial->inflating = true;
	stream->next_in = data;
	stream->avail_in = size;
	do {
		stream->next_out = piece;
		stream->avail_out = sizeof(piece);
		r = inflate(stream, Z_NO_FLUSH);
		if (stream->next_out > piece)
			read_plain(trial, (char *)piece, stream->next_out - piece);
	} while (r == Z_OK && !stream->avail_out && !trial->is_over &&
	         trial->plain_size < TRIAL_SIZE_MAX);

	if (!trial->is_over && r != Z_OK && r != Z_BUF_ERROR &&
	    (r != Z_STREAM_END || stream->avail_in))
		fail(trial, "it is not one gzip stream");
}

void trial_feed(struct trial *trial, const void *data, size_t size, bool last)
{
	bool is_full;

	trial->size += size;
	if (size && trial->is_gzip)
		read_gzip(trial, data, size);
	else if (size)
		read_plain(trial, data, size);
	is_full = MAX(trial->size, trial->plain_size) >= TRIAL_SIZE_MAX;
	if (!trial->is_over && is_full && !trial->pack)
		fail(trial, "its commands take too much room");
	else if (!trial->is_over && (last || is_full))
		conclude(trial);
	if (trial->is_over) {
		pack_freep(&trial->pack);
		trial->pack = NULL;
		buffer_free(&trial->start);
	}
}

void trial_free(struct trial *trial)
{
	pack_freep(&trial->pack);
	history_freep(&trial->history);
	updates_free(&trial->updates);
	buffer_free(&trial->start);
	if (trial->inflating)
		inflateEnd(&trial->inflater);
}
