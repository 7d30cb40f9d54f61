/* SPDX-License-Identifier: Apache-2.0 */
/* What holds for any body of a push. */
#pragma once

#include "agent/broker/git/trial.h"

static inline bool any_token(_unused_ void *context, _unused_ const char *ref)
{
	return true;
}

/* Fed `step` bytes at a time, under a grant of refs/heads/a*, refs/tags/ and the option "ok". */
static inline void run_trial(struct trial *trial, const void *body, size_t size, size_t step)
{
	static char *refs[] = { "refs/heads/a*", "refs/tags/*" }, *options[] = { "ok" };
	static const Terms__Repository entry = {
		.refs = refs, .n_refs = 2, .options = options, .n_options = 1
	};
	size_t at = 0;

	trial->entry = &entry;
	trial->token_allows = any_token;
	do {
		size_t length = MIN(step, size - at);

		trial_feed(trial, (const char *)body + at, length, at + length == size);
		at += length;
	} while (!trial->is_over && at < size);
}

static inline bool trial_passes(const struct trial *trial)
{
	return !trial->fault && !trial->is_refused && !trial_needs_approval(trial);
}

/* The verdict is the same however the body is cut up, and passes only what is granted. */
static inline bool push_holds_up(const void *body, size_t size)
{
	_cleanup_(trial_free) struct trial whole = {}, pieces = {};
	_cleanup_buffer_ struct buffer first = {}, second = {}, report = {};

	run_trial(&whole, body, size, size);
	run_trial(&pieces, body, size, 3);
	if (!whole.is_over || !pieces.is_over || !whole.fault != !pieces.fault)
		return false;
	if (whole.fault)
		return true;
	for (size_t i = 0; trial_passes(&whole) && i < whole.updates.count; i++) {
		const struct ref_update *update = &whole.updates.items[i];

		if (git_ref_right(whole.entry, update->ref) != REF_GRANTED ||
		    object_id_is_zero(&update->new) || strpbrk(update->ref, "\n "))
			return false;
	}
	updates_write_refusal(&whole.updates, "no", &report);
	trial_describe(&whole, true, &first);
	trial_describe(&pieces, true, &second);
	return !strcmp(first.data ?: "", second.data ?: "");
}
