/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Asks a server whether a commit is an ancestor of others that it has. The question is a fetch of
 * that commit by someone who has those others: just then is the pack empty.
 */
#pragma once

#include "agent/broker/git/history.h"

enum descent {
	DESCENT_OPEN, /* more of the reply has to come */
	DESCENT_PROVEN,
	DESCENT_UNPROVEN,
};

/* The body for git-upload-pack, in version 0 of the protocol. */
void descent_write_question(const struct object_id *old, const struct edge *edge, size_t id_size,
                            struct buffer *out);
/* Of the reply so far. */
enum descent descent_read_reply(const char *data, size_t size);
