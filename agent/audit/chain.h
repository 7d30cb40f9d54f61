/* SPDX-License-Identifier: Apache-2.0 */
/* Where the overall chain and each tenant's chain stand. A zeroed struct is an empty log's. */
#pragma once

#include "agent/audit/frame.h"
#include "base/error.h"
#include "schemas/event.pb-c.h"
#include "schemas/log.pb-c.h"

struct chain_head {
	uint64_t sequence;
	uint8_t hash[HASH_SIZE];
};

struct chain {
	struct chain_head head;
	void *tenants; /* a tsearch(3) tree */
	size_t tenant_count;
};

/* Adds the event to `out` as the next record's frame. */
void chain_append(struct chain *chain, const Corpoclaw__Event *event, struct buffer *out);
/* Moves on to a record that was read, or says with -EBADMSG why it is not the next one. */
int chain_follow(struct chain *chain, const Corpoclaw__Record *record, const uint8_t *hash,
                 struct error *err);

/* Adds the frame that heads a segment which begins here. */
int chain_save(const struct chain *chain, struct buffer *out);
/* Replaces the chain with what a segment's header says. */
int chain_load(struct chain *chain, const struct frame *header);
/* Whether chain_save() would write this very header. */
bool chain_matches(const struct chain *chain, const struct frame *header);
void chain_free(struct chain *chain);

static inline void record_free(Corpoclaw__Record *record)
{
	corpoclaw__record__free_unpacked(record, NULL);
}

static inline void event_free_unpacked(Corpoclaw__Event *event)
{
	corpoclaw__event__free_unpacked(event, NULL);
}

DEFINE_CLEANUP(Corpoclaw__Record *, record_free)
DEFINE_CLEANUP(Corpoclaw__Event *, event_free_unpacked)
