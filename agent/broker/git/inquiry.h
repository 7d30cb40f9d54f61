/* SPDX-License-Identifier: Apache-2.0 */
/* Puts the question of descent.h to a repository's server, as a request of the broker's own. */
#pragma once

#include "agent/broker/git/descent.h"
#include "agent/broker/proxy/exchange.h"

struct inquiry;

/*
 * `path` is that of the repository's git-upload-pack. `done` is called once, never from within
 * this, and frees the inquiry. Whatever goes wrong leaves the descent unproven.
 */
struct inquiry *inquiry_start(const struct exchange *exchange, const char *path,
                              const struct buffer *question,
                              void (*done)(void *context, bool proven), void *context);
void inquiry_free(struct inquiry *inquiry);
DEFINE_CLEANUP(struct inquiry *, inquiry_free)
