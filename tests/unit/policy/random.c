/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/policy/random.h"

#include "schemas/address_text.h"
#include "tests/unit/policy/sample.h"

#define RULES_MAX 24
#define RULE_SIZE 400
#define HOST_KEY "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"

/* Few values, so that rules overlap and flows hit them. */
static const char *const names[] = { "a.example", "b.example", "ab.example", NULL };

/* Beside a broker, a rule that reads no name has to keep off its ports. */
static void random_rule(uint64_t *seed, bool brokers, char out[static RULE_SIZE])
{
	static const char *const ranges[] = {
		"0.0.0.0/0",       "192.0.2.0/24", "192.0.2.0/29",  "192.0.2.7",   "10.0.0.0/8",
		"168.0.0.0/6",     "::/0",         "2001:db8::/32", "2001:db8::7", "fc00::/7",
		"169.254.169.254",
	};
	static const char *const ports[] = { "443",      "22, 443", "440-450", "1-1023",
		                             "443-8443", "65535",   "1-65535" };
	const char *name = SAMPLE_PICK(seed, names);
	bool tls = name && sample_random(seed, 3);
	bool signs = brokers && name == names[0] && !tls;
	bool brokered = brokers && name == names[0] && tls;
	int at;

	at = sprintf(out, "  - {tls: %s, ports: [%s]", tls ? "true" : "false",
	             brokers && !tls
	                     ? "451-8443"
	                     : ports[sample_random(seed, brokered ? 3 : ARRAY_SIZE(ports))]);
	if (!sample_random(seed, 3))
		at += sprintf(out + at, ", stays_open: true");
	if (signs)
		at += sprintf(out + at,
		              ", broker: {ssh: {from_file: /k, users: git, host_keys: " HOST_KEY
		              "}}");
	if (brokered)
		at += sprintf(out + at, ", broker: {requests: [GET /]}");
	if (name)
		at += sprintf(out + at, ", name: %s", name);
	/* The last range is one that no name may have. */
	if (!name || sample_random(seed, 2))
		at += sprintf(out + at, ", cidr: '%s'",
		              ranges[sample_random(seed, ARRAY_SIZE(ranges) - !!name)]);
	sprintf(out + at, ", protocol: %s}\n",
	        tls || signs || sample_random(seed, 3) ? "tcp" : "udp");
}

char *random_policy_text(uint64_t seed, bool backwards_and_twice)
{
	static const char *const actions[] = { "kill", "deny", "audit" };
	size_t count = sample_random(&seed, RULES_MAX);
	bool brokers = !sample_random(&seed, 4);
	_cleanup_buffer_ struct buffer text = {};
	char rules[RULES_MAX][RULE_SIZE];

	buffer_printf(&text, V1 "egress:\n on_violation: %s\n allow:\n",
	              actions[sample_random(&seed, ARRAY_SIZE(actions) - brokers)]);
	for (size_t i = 0; i < count; i++)
		random_rule(&seed, brokers, rules[i]);
	for (size_t i = count; backwards_and_twice && i--;)
		buffer_printf(&text, "%s", rules[i]);
	for (size_t i = 0; i < count; i++)
		buffer_printf(&text, "%s", rules[i]);
	return buffer_take(&text);
}

struct flow_query random_flow(uint64_t *seed, struct address *address)
{
	static const char *const addresses[] = {
		"192.0.2.7", "192.0.2.6",       "192.0.2.8",     "203.0.113.1",   "10.1.2.3",
		"127.0.0.1", "169.254.169.254", "169.254.0.1",   "2001:db8::7",   "2001:db9::1",
		"fd12::1",   "fd00:ec2::254",   "192.88.99.252", "192.88.99.252",
	};
	static const uint16_t ports[] = { 1,   22,  439,  440,  443,  443,
		                          450, 451, 1024, 8443, 8444, 65535 };
	struct flow_query query = { .address = address };

	address_parse(SAMPLE_PICK(seed, addresses), address);
	query.port = SAMPLE_PICK(seed, ports);
	query.udp = !sample_random(seed, 4);
	query.resolved_from = SAMPLE_PICK(seed, names);
	if (!query.udp)
		query.server_name =
			sample_random(seed, 2) ? query.resolved_from : SAMPLE_PICK(seed, names);
	return query;
}
