/* SPDX-License-Identifier: Apache-2.0 */
/* Finds out what a push would do, from as little of its start as it takes. It does no I/O. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "agent/broker/git/pack.h"
#include "agent/broker/git/updates.h"
#include "policy-compiler/git_terms.h"

/* What is not proven within this much of a body stays unproven. */
#define TRIAL_SIZE_MAX (8u << 20)

/* Starts zeroed but for the first four. */
struct trial {
	const Terms__Repository *entry;
	bool (*token_allows)(void *context, const char *ref);
	void *context;
	bool is_gzip;

	bool is_over;
	const char *fault; /* it is no push that can be read */
	bool is_refused;   /* an update has a `refusal` */
	struct updates updates;
	struct history *history; /* NULL if there was nothing to prove, or no way to */

	struct buffer start; /* of the body, until its pack begins */
	size_t size, plain_size;
	struct pack *pack;
	bool tried_early, inflating;
	z_stream inflater;
};

/* Until it is over, which it is by `last` at the latest. */
void trial_feed(struct trial *trial, const void *data, size_t size, bool last);
/* Looks for a refusal again, as a token may have expired. */
void trial_check_rights(struct trial *trial);
bool trial_needs_approval(const struct trial *trial);
/* The updates, with those first that need approval, and then the options. */
void trial_describe(const struct trial *trial, bool in_lines, struct buffer *out);
void trial_free(struct trial *trial);
