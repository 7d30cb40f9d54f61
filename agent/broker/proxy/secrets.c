/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/secrets.h"

#include <ctype.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/loop.h"
#include "agent/broker/proxy/monitor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/strings.h"
#include "evidence/base64.h"

#define VALUES_KEPT 32
#define STALE_PAUSE_NS (5 * NS_PER_SECOND)

struct lent_secret {
	char *name;
	struct buffer values[VALUES_KEPT]; /* the latest first; earlier ones may still be valid */
	struct strings basic_users;        /* with whom it has been sent */
	bool usable;
	bool fits_header;
	uint64_t expires_ns;
	uint64_t quiet_until_ns;
};

static struct lent_secret *secrets;
static size_t secret_count;
static struct needles needles;

static struct lent_secret *find(const char *name)
{
	for (size_t i = 0; i < secret_count; i++)
		if (!strcmp(secrets[i].name, name))
			return &secrets[i];
	return NULL;
}

static bool fits_header(const struct buffer *value)
{
	for (size_t i = 0; i < value->size; i++)
		if (iscntrl((unsigned char)value->data[i]))
			return false;
	return true;
}

static void encode_basic(const char *user, const struct buffer *value, struct buffer *out)
{
	_cleanup_(buffer_wipe) struct buffer pair = {};

	buffer_printf(&pair, "%s:%s", user, value->data);
	base64_encode(out, pair.data, pair.size);
}

static void add_needles(const struct lent_secret *secret, const struct buffer *value)
{
	/* One that no header can hold, such as an SSH key, never reaches an upstream. */
	if (!value->size || !fits_header(value))
		return;
	needles_add_forms(&needles, value->data, value->size, 0);
	for (size_t i = 0; i < secret->basic_users.count; i++) {
		_cleanup_(buffer_wipe) struct buffer basic = {};

		encode_basic(secret->basic_users.items[i], value, &basic);
		needles_add_forms(&needles, basic.data, basic.size, 0);
	}
}

static void remake_needles(void)
{
	needles_clear(&needles);
	for (size_t i = 0; i < secret_count; i++)
		for (size_t j = 0; j < VALUES_KEPT; j++)
			add_needles(&secrets[i], &secrets[i].values[j]);
}

void secrets_take(Broker__Secret *given)
{
	struct lent_secret *secret = find(given->name);
	struct buffer *latest;

	if (!secret) {
		secret = ARRAY_PUSH(secrets, secret_count);
		secret->name = xstrdup(given->name);
	}
	latest = secret->values;
	secret->usable = given->value.len;
	secret->expires_ns = given->expires_ns;
	if (!secret->usable)
		return;
	if (latest->size != given->value.len ||
	    memcmp(latest->data, given->value.data, latest->size)) {
		buffer_wipe(&latest[VALUES_KEPT - 1]);
		memmove(latest + 1, latest, (VALUES_KEPT - 1) * sizeof(*latest));
		*latest = (struct buffer){};
		buffer_append(latest, given->value.data, given->value.len);
		secret->fits_header = fits_header(latest);
		secret->quiet_until_ns = 0;
		remake_needles();
	}
	explicit_bzero(given->value.data, given->value.len);
}

static struct lent_secret *find_usable(const char *name)
{
	struct lent_secret *secret = find(name);

	if (!secret || !secret->usable ||
	    (secret->expires_ns && secret->expires_ns <= clock_ns(CLOCK_REALTIME)))
		return NULL;
	return secret;
}

const struct buffer *secret_value(const char *name)
{
	struct lent_secret *secret = find_usable(name);

	return secret ? secret->values : NULL;
}

static void write_basic(struct lent_secret *secret, const char *user, struct buffer *out)
{
	buffer_append(out, "Basic ", 6);
	encode_basic(user, secret->values, out);
	for (size_t i = 0; i < secret->basic_users.count; i++)
		if (!strcmp(secret->basic_users.items[i], user))
			return;
	strings_add(&secret->basic_users, xstrdup(user));
	remake_needles();
}

bool secret_write(const Broker__Route *route, struct buffer *out)
{
	const Terms__Credential *credential = route->terms->credential;
	struct lent_secret *secret = find_usable(route->secret);

	if (!secret || !secret->fits_header)
		return false;
	if (credential->scheme == TERMS__SCHEME__SCHEME_BASIC) {
		write_basic(secret, credential->user, out);
		return true;
	}
	if (credential->scheme == TERMS__SCHEME__SCHEME_BEARER)
		buffer_append(out, "Bearer ", 7);
	buffer_append(out, secret->values->data, secret->values->size);
	return true;
}

void secret_report_stale(const char *name)
{
	struct lent_secret *secret = find(name);

	if (!secret || loop_now_ns() < secret->quiet_until_ns)
		return;
	secret->quiet_until_ns = loop_now_ns() + STALE_PAUSE_NS;
	monitor_report(BROKER_REPORT(STALE_SECRET, .stale_secret = secret->name));
}

struct needles *secrets_needles(void)
{
	return &needles;
}

bool secrets_mask(char *text, size_t size)
{
	return needles_mask(&needles, text, size);
}
