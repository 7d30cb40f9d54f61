/* SPDX-License-Identifier: Apache-2.0 */
/* Makes the needs the fewest that allow every flow, and finds what is risky in them. */
#include "agent/author/study.h"
#include "base/alloc.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/requests.h"
#include "policy-compiler/review/shared_hosts.h"
#include "policy-compiler/values.h"

/* A handshake and a few requests stay below it. */
#define UPLOAD_NOTABLE (64u << 10)
#define DATA_LABEL_LENGTH 16
#define DATA_NAME_LENGTH 100

static struct need *find(const struct study *study, const struct need *like)
{
	_cleanup_free_ char *key = need_key(like);
	const json_t *place = json_object_get(study->index, key);

	return place ? &study->needs[json_integer_value(place)] : NULL;
}

/* Another need whose rule passes this one's flows too, or NULL. */
static struct need *find_wider(const struct study *study, const struct need *need)
{
	struct need like = *need, *wider = NULL;

	like.tls = like.withheld = false;
	if (need->tls)
		wider = find(study, &like);
	if (!wider && need->tls && !need->looked_up) {
		*like.name = '\0';
		wider = find(study, &like);
	}
	return wider;
}

static bool is_granted(const struct need *need)
{
	return !need->merged && !need->withheld;
}

/* The bare address that covers a name's need, if another rule lets the name resolve there. */
static struct need *find_bare(const struct study *study, const struct need *need)
{
	struct need like = *need, *bare;

	*like.name = '\0';
	like.tls = false;
	bare = *need->name && *need->cidr ? find(study, &like) : NULL;
	for (size_t i = 0; bare && i < study->need_count; i++) {
		const struct need *other = &study->needs[i];

		if (other != need && is_granted(other) && !strcmp(other->name, need->name) &&
		    !strcmp(other->cidr, need->cidr))
			return bare;
	}
	return NULL;
}

/* A name's rule with a range and no TLS check passes the bare address too. */
static struct need *find_named(const struct study *study, const struct need *need)
{
	for (size_t i = 0; !*need->name && !need->proxy && i < study->need_count; i++) {
		struct need *other = &study->needs[i];

		if (other->port == need->port && *other->name && is_granted(other) && !other->tls &&
		    !other->proxy && other->udp == need->udp && !strcmp(other->cidr, need->cidr))
			return other;
	}
	return NULL;
}

/* Where a TLS rule covers the port, QUIC fails without a kill and the client falls back. */
static struct need *find_fallback(const struct study *study, const struct need *need)
{
	struct need like = *need;

	if (!need->udp || need->port != HTTPS_PORT)
		return NULL;
	like.udp = like.withheld = false;
	like.tls = true;
	return find(study, &like);
}

static bool leads_around_broker(const struct policy *base, const struct need *need)
{
	const struct port_range port = { need->port, need->port };

	if (*need->name && policy_name_brokered(base, need->name))
		return true;
	for (size_t i = 0; !need->tls && !need->proxy && i < base->egress_count; i++)
		if (policy_rule_is_brokered(&base->egress[i]) &&
		    ports_overlap(ports_of(&base->egress[i]), (struct port_set){ &port, 1 }))
			return true;
	return false;
}

static int compare_needs(const void *a, const void *b)
{
	_cleanup_free_ char *first = need_key(a), *second = need_key(b);

	return strcmp(first, second);
}

static void merge(struct study *study,
                  struct need *(*find_cover)(const struct study *, const struct need *))
{
	for (size_t i = 0; i < study->need_count; i++) {
		struct need *need = &study->needs[i];
		struct need *cover = need->merged ? NULL : find_cover(study, need);

		if (!cover || cover->merged)
			continue;
		need->merged = true;
		if (need->udp != cover->udp)
			cover->marks |= NEED_QUIC;
		else if (!need->withheld)
			need_absorb(cover, need);
	}
}

void study_settle(struct study *study)
{
	struct need *needs = study->needs;

	for (size_t i = 0; study->base && i < study->need_count; i++) {
		needs[i].merged = leads_around_broker(study->base, &needs[i]);
		if (needs[i].merged)
			study_leave_out(study, "what would lead around the broker: port %u of %s",
			                needs[i].port,
			                *needs[i].name ? needs[i].name : needs[i].cidr);
	}
	merge(study, find_wider);
	merge(study, find_bare);
	merge(study, find_fallback);
	merge(study, find_named);
	json_object_clear(study->index);
	if (needs)
		qsort(needs, study->need_count, sizeof(*needs), compare_needs);
}

bool study_brokers(const struct study *study, const char *name)
{
	size_t patterns = json_object_size(json_object_get(study->requests, name));
	const struct need *only = NULL;

	if (!patterns || patterns > REQUESTS_MAX ||
	    (study->base && policy_name_rules(study->base, name).count))
		return false;
	for (size_t i = 0; i < study->need_count; i++) {
		const struct need *need = &study->needs[i];

		if (!is_granted(need) || strcmp(need->name, name) != 0)
			continue;
		/* Requests that went around the broker are not known. */
		if (only || !need->tls || *need->cidr || !(need->marks & NEED_BROKERED))
			return false;
		only = need;
	}
	for (size_t i = 0; only && i < study->need_count; i++)
		if (is_granted(&study->needs[i]) && !study->needs[i].tls &&
		    study->needs[i].port == only->port)
			return false;
	return only;
}

static bool is_digit(char letter)
{
	return letter >= '0' && letter <= '9';
}

/* Encoded bytes go back and forth between digits and letters, as words do not. */
bool name_looks_like_data(const char *name)
{
	size_t length = 0, turns = 0;

	for (const char *at = name; *at; at++) {
		turns = *at == '.' ? 0 : turns + (length && is_digit(*at) != is_digit(at[-1]));
		length = *at == '.' ? 0 : length + 1;
		if (length >= DATA_LABEL_LENGTH && (turns >= 5 || length > 40))
			return true;
	}
	return strlen(name) > DATA_NAME_LENGTH;
}

void need_list_risks(const struct need *rule, struct buffer *out)
{
	const char *upload = *rule->name ? host_upload_risk(rule->name) : NULL;

	if (upload)
		buffer_printf(out, "a shared host: %s\n", upload);
	if (!*rule->name)
		buffer_printf(out, "a bare address: it may change hands, and takes any payload\n");
	else if (!rule->tls && !rule->proxy)
		buffer_printf(out, "the payload is not checked, so any site at that address can be "
		                   "reached\n");
	if (rule->sent > rule->received && rule->sent / MAX(rule->flows, 1) >= UPLOAD_NOTABLE)
		buffer_printf(out, "more went out than came in; consider 'upload:'\n");
	if (rule->flows == 1 && name_looks_like_data(rule->name))
		buffer_printf(out, "used once, and the name looks like data\n");
	if (rule->marks & NEED_REFUSED && !rule->withheld)
		buffer_printf(out, "it was refused at the time\n");
}
