/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a push says before its pack. It is read more strictly than any server reads it, so that none
 * can find an update or an option in it that is not listed here.
 */
#pragma once

#include "agent/broker/git/object_id.h"
#include "base/strings.h"

#define UPDATES_SIZE_MAX (1u << 20)
#define PUSH_OPTIONS_MAX 64

enum ref_change {
	CHANGE_UNPROVEN, /* forced, for all that is known */
	CHANGE_CREATE,
	CHANGE_FORWARD,
	CHANGE_MOVE_TAG,
	CHANGE_DELETE,
};

struct ref_update {
	struct object_id old, new; /* zero: the ref is made, or deleted */
	char *ref;
	/* The rest is for whoever judges it. */
	const char *refusal;
	enum ref_change change;
	bool is_marked;
};

enum updates_part {
	UPDATES_START,
	UPDATES_COMMANDS,
	UPDATES_CERT_HEADERS,
	UPDATES_CERT_COMMANDS,
	UPDATES_CERT_SIGNATURE,
	UPDATES_CERT_ENDED,
	UPDATES_OPTIONS,
	UPDATES_WHOLE,
};

/* It starts zeroed. */
struct updates {
	struct ref_update *items;
	size_t count;
	struct strings options;
	struct strings shallows; /* where the client's history is cut off, in hex */
	size_t id_size;
	bool wants_report, wants_side_band, has_options;
	enum updates_part part;
	size_t size; /* of what has been read */
};

/*
 * Reads on in `data`, which is the body from its start, until the part is UPDATES_WHOLE or more has
 * to come. Returns NULL, or what is wrong.
 */
const char *updates_read(struct updates *updates, const char *data, size_t size);
bool updates_need_pack(const struct updates *updates);
/* The reply that refuses each, with its `refusal` or else with `otherwise`. */
void updates_write_refusal(const struct updates *updates, const char *otherwise,
                           struct buffer *out);
void updates_free(struct updates *updates);
