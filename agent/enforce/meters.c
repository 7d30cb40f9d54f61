/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/meters.h"

#include <string.h>

#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/destination.h"

struct meter_account {
	char *destination;
	struct upload_meter saved;
	struct upload_meter *live; /* NULL while the policy has no budget for it */
};

static struct meter_account *account_of(struct meter_book *book, const struct upload_budget *budget)
{
	_cleanup_buffer_ struct buffer destination = {};

	destination_describe(&budget->destination, &destination);
	for (size_t i = 0; i < book->count; i++)
		if (!strcmp(book->accounts[i].destination, destination.data))
			return &book->accounts[i];
	*ARRAY_PUSH(book->accounts, book->count) =
		(struct meter_account){ .destination = buffer_take(&destination) };
	return &book->accounts[book->count - 1];
}

void meters_set(struct meter_book *book, struct sandbox *state, const struct policy *policy)
{
	for (size_t i = 0; i < book->count; i++)
		if (book->accounts[i].live)
			book->accounts[i].saved = *TAKE_PTR(book->accounts[i].live);
	memset(state->meters, 0, sizeof(state->meters));

	for (size_t i = 0; i < policy->budget_count; i++) {
		const struct upload_budget *budget = &policy->budgets[i];
		struct meter_account *account = account_of(book, budget);
		struct upload_meter *meter = &state->meters[i];

		if (account->live)
			continue;
		account->live = meter;
		*meter = account->saved;
		if (budget->bytes > meter->limit)
			meter->spent = meter->answered = 0;
		meter->limit = budget->bytes;
		meter->action = budget->response == RESPONSE_KILL ? ACTION_KILL : ACTION_DENY;
		meter->narrows = budget->response != RESPONSE_KILL &&
		                 response_covers(budget->response, RESPONSE_NARROW);
	}
	state->meter_count = policy->budget_count;
}

void meter_book_free(struct meter_book *book)
{
	while (book->count)
		free(book->accounts[--book->count].destination);
	free(TAKE_PTR(book->accounts));
}
