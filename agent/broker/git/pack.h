/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Takes the commits out of a pack as it arrives. It validates nothing: that is the server's work,
 * and a commit that is missed here can only leave something unproven.
 */
#pragma once

#include "agent/broker/git/history.h"

#define PACK_COMMIT_MAX (1u << 20)
#define PACK_INFLATED_MAX (64u << 20)

enum pack_progress {
	PACK_IN_COMMITS,
	PACK_PAST_COMMITS, /* a tree or a blob has come, and git sends its commits first */
	PACK_OVER,         /* it has ended, cannot be read on, or has reached a limit */
};

struct pack;

/* Borrows the history. */
struct pack *pack_new(struct history *history, size_t id_size);
enum pack_progress pack_feed(struct pack *pack, const void *data, size_t size);
void pack_free(struct pack *pack);
DEFINE_CLEANUP(struct pack *, pack_free)
