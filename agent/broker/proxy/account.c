/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/account.h"

#include <openssl/sha.h>

#include "agent/broker/proxy/loop.h"
#include "base/alloc.h"
#include "base/clock.h"

static struct account **accounts;
static size_t account_count;

uint64_t rate_window_take(struct rate_window *window, uint32_t count, uint64_t period_ms,
                          uint64_t now_ns)
{
	uint64_t period_ns = MIN(period_ms, UINT64_MAX / 2 / NS_PER_MS) * NS_PER_MS;
	struct rate_slice *slices = window->slices, *last;

	while (window->slice_count && now_ns - slices->last_ns >= period_ns) {
		window->total -= slices->count;
		memmove(slices, slices + 1, --window->slice_count * sizeof(*slices));
	}
	if (window->total >= count)
		return window->slice_count ? slices->last_ns + period_ns - now_ns : period_ns;
	if (!window->slice_count ||
	    (now_ns - slices[window->slice_count - 1].first_ns > period_ns / RATE_SLICES &&
	     window->slice_count < ARRAY_SIZE(window->slices)))
		slices[window->slice_count++] = (struct rate_slice){ .first_ns = now_ns };
	last = &slices[window->slice_count - 1];
	last->last_ns = now_ns;
	last->count++;
	window->total++;
	return 0;
}

static bool has_port(const struct account *account, uint32_t port)
{
	for (size_t i = 0; i < account->port_count; i++)
		if (account->ports[i] == port)
			return true;
	return false;
}

static struct account *find(const Broker__Route *route)
{
	for (size_t i = 0; i < account_count; i++) {
		bool shares_port = !route->n_ports;

		for (size_t j = 0; j < route->n_ports; j++)
			shares_port |= has_port(accounts[i], route->ports[j]);
		if (shares_port && !strcmp(accounts[i]->name, route->name))
			return accounts[i];
	}
	return NULL;
}

struct account *account_of(const Broker__Route *route)
{
	struct account *account = find(route);

	if (!account) {
		account = *ARRAY_PUSH(accounts, account_count) = xcalloc(1, sizeof(*account));
		account->name = xstrdup(route->name);
	}
	for (size_t i = 0; i < route->n_ports; i++)
		if (!has_port(account, route->ports[i]))
			*ARRAY_PUSH(account->ports, account->port_count) = route->ports[i];
	return account;
}

uint64_t account_take_request(struct account *account, const Terms__Terms *terms)
{
	if (!terms->rate)
		return 0;
	return rate_window_take(&account->requests, terms->rate->count, terms->rate->period_ms,
	                        loop_now_ns());
}

bool account_may_upload(const struct account *account, const Terms__Terms *terms, uint64_t size)
{
	return !terms->upload_bytes || account->uploaded + size <= terms->upload_bytes;
}

/* Of the "name=value" that `text` starts with. Returns what follows it. */
static const char *digest_cookie(const char *text, uint8_t digest[SHA256_DIGEST_LENGTH])
{
	const char *next = strchrnul(text, ';'), *end = next;

	while (end > text && end[-1] == ' ')
		end--;
	SHA256((const uint8_t *)text, end - text, digest);
	return next;
}

static bool knows(const struct account *account, const uint8_t *digest)
{
	for (size_t i = 0; i < MIN(account->cookies_seen, COOKIES_MAX); i++)
		if (!memcmp(account->cookies[i], digest, COOKIE_DIGEST_SIZE))
			return true;
	return false;
}

void account_note_cookies(struct account *account, const struct headers *reply)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	for (size_t i = 0; i < reply->count; i++) {
		if (strcasecmp(reply->items[i].name, "set-cookie"))
			continue;
		digest_cookie(reply->items[i].value, digest);
		if (!knows(account, digest))
			memcpy(account->cookies[account->cookies_seen++ % COOKIES_MAX], digest,
			       COOKIE_DIGEST_SIZE);
	}
}

bool account_knows_cookies(const struct account *account, const char *cookies)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	while (*(cookies += strspn(cookies, "; "))) {
		cookies = digest_cookie(cookies, digest);
		if (!knows(account, digest))
			return false;
	}
	return true;
}
