/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "base/message.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/git_terms.h"
#include "policy-compiler/ssh.h"
#include "policy-compiler/tools.h"

int terms_compare(const void *a, const void *b)
{
	_cleanup_buffer_ struct buffer first = {}, second = {};

	if (!a || !b || a == b)
		return !a - !b;
	message_pack(a, &first);
	message_pack(b, &second);
	return COMPARE(first.size, second.size) ?: memcmp(first.data, second.data, first.size);
}

/* The shortest period in which that many, again and again, fit into each of `rate`'s own. */
static uint64_t period_for(const Terms__Rate *rate, uint32_t count)
{
	uint32_t turns = rate->count / count;

	return (rate->period_ms + turns - 1) / turns;
}

Terms__Rate *meet_rates(struct arena *arena, Terms__Rate *a, Terms__Rate *b)
{
	Terms__Rate *both;

	if (!a || !b)
		return a ?: b;
	both = TERMS_NEW(arena, Terms__Rate, TERMS__RATE);
	both->count = MIN(a->count, b->count);
	both->period_ms = MAX(period_for(a, both->count), period_for(b, both->count));
	return both;
}

static bool meet_requests(const Terms__Terms *a, const Terms__Terms *b, struct arena *arena,
                          Terms__Terms *both)
{
	struct requests first = TERMS_REQUESTS(a, requests), second = TERMS_REQUESTS(b, requests);
	struct requests list;

	if (terms_take_any_request(a) || terms_take_any_request(b))
		list = terms_take_any_request(a) ? second : first;
	else
		list = requests_common(arena, first, second);
	both->requests = list.items;
	both->n_requests = list.count;
	list = requests_either(arena, TERMS_REQUESTS(a, approve), TERMS_REQUESTS(b, approve));
	both->approve = list.items;
	both->n_approve = list.count;
	list = requests_common(arena, TERMS_REQUESTS(a, anonymous), TERMS_REQUESTS(b, anonymous));
	both->anonymous = list.items;
	both->n_anonymous = list.count;
	if (both->git && !both->git->n_repositories && !both->mcp && !both->n_requests)
		return false;
	return !terms_take_any_request(both) ||
	       (terms_take_any_request(a) && terms_take_any_request(b));
}

/* A credential is a right, and so is doing without the broker: both must have the same. */
bool meet_terms(const Terms__Terms *a, const Terms__Terms *b, struct arena *arena,
                const Terms__Terms **out)
{
	Terms__Terms *both;

	if (!a || !b)
		return a == b;
	if (terms_compare(a->credential, b->credential) || strcmp(a->ca_file, b->ca_file) != 0)
		return false;
	*out = both = arena_copy(arena, a, sizeof(*a));
	both->rate = meet_rates(arena, a->rate, b->rate);
	if (!a->upload_bytes || (b->upload_bytes && b->upload_bytes < a->upload_bytes))
		both->upload_bytes = b->upload_bytes;
	both->svid = a->svid && b->svid;
	/* The parts come first, as what no `requests` means depends on them. */
	both->git = meet_git(arena, a->git, terms_take_any_request(a), b->git,
	                     terms_take_any_request(b));
	return meet_ssh(a->ssh, b->ssh, arena, &both->ssh) && meet_tools(a, b, arena, both) &&
	       meet_requests(a, b, arena, both);
}
