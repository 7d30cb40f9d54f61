/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/dns/fixture.h"

#include <sys/select.h>

#include <ares.h>
#include <criterion/criterion.h>

#include "base/fd.h"
#include "base/text.h"
#include "schemas/address_text.h"
#include "tests/unit/net/netns.h"

static int read_policy(void *on_violation, _unused_ const char *path, struct buffer *out)
{
	buffer_printf(out,
	              "version: 1\n"
	              "egress:\n"
	              "  on_violation: %s\n"
	              "  ignore: [noise.example]\n"
	              "  allow:\n"
	              "    - {name: inner.example, cidr: 10.1.0.0/16}\n",
	              (const char *)on_violation);
	for (const char *const *name = (const char *const[]){ "plain", "mixed", "rotating", "chain",
	                                                      "broken", "silent", "gone", NULL };
	     *name; name++)
		buffer_printf(out, "    - name: %s.example\n", *name);
	return 0;
}

struct policy *dns_test_policy(const char *on_violation)
{
	const struct policy_loader loader = { .read = read_policy,
		                              .context = (void *)on_violation };
	struct policy *policy;
	struct error err;

	cr_assert_eq(policy_compile(&loader, "/p.yaml", NULL, &policy, &err), 0, "%s", err.message);
	return policy;
}

struct buffer dns_test_query(const char *name, uint16_t type, int edns_size)
{
	struct buffer query = {};
	unsigned char *bytes;
	int size;

	cr_assert_eq(ares_create_query(name, ns_c_in, type, 0x1234, 1, &bytes, &size, edns_size),
	             0);
	buffer_append(&query, bytes, size);
	ares_free_string(bytes);
	return query;
}

static struct buffer encode_name(const char *name)
{
	struct buffer wire = dns_test_query(name, ns_t_a, 0);

	buffer_drop_front(&wire, NS_HFIXEDSZ);
	buffer_truncate(&wire, wire.size - NS_QFIXEDSZ);
	return wire;
}

static void add_record(struct buffer *reply, const char *name, uint8_t type, uint8_t ttl,
                       const void *data, uint8_t size)
{
	const uint8_t fixed[] = { 0, type, 0, ns_c_in, 0, 0, 0, ttl, 0, size };
	_cleanup_buffer_ struct buffer owner = encode_name(name);

	buffer_append(reply, owner.data, owner.size);
	buffer_append(reply, fixed, sizeof(fixed));
	buffer_append(reply, data, size);
	reply->data[7]++;
}

static void add_address(struct buffer *reply, const char *name, uint8_t ttl, const char *text)
{
	size_t size = strchr(text, ':') ? NS_IN6ADDRSZ : NS_INADDRSZ;
	struct address address;

	cr_assert(address_parse(text, &address));
	add_record(reply, name, size == NS_INADDRSZ ? ns_t_a : ns_t_aaaa, ttl,
	           address.bytes + NS_IN6ADDRSZ - size, size);
}

static void add_numbered(struct buffer *reply, const char *name, uint8_t ttl, uint8_t number)
{
	add_record(reply, name, ns_t_a, ttl, (uint8_t[]){ 203, 0, 113, number }, NS_INADDRSZ);
}

static void add_chain(struct buffer *reply)
{
	char name[NAME_SIZE] = "chain.example", next[NAME_SIZE];

	for (int hop = 0; hop < 12; hop++) {
		_cleanup_buffer_ struct buffer target = {};

		snprintf(next, sizeof(next), "%060d.cdn.test", hop);
		target = encode_name(next);
		add_record(reply, name, ns_t_cname, 20, target.data, target.size);
		memcpy(name, next, sizeof(name));
	}
	add_address(reply, "bystander.test", 30, "198.51.100.1");
	for (int i = 1; i <= 100; i++)
		add_numbered(reply, name, 30, i);
}

/* Leaves `reply` empty to stay silent. */
static void answer(struct zone *zone, const void *bytes, size_t size, bool udp,
                   struct buffer *reply)
{
	struct dns_query query;
	const char *name = query.name;

	zone->query_count++;
	buffer_truncate(&zone->last_query, 0);
	buffer_append(&zone->last_query, bytes, size);
	cr_assert(dns_query_parse(bytes, size, &query) && !query.error);
	if (text_starts_with(name, "silent."))
		return;
	buffer_append(reply, bytes, 2);
	buffer_append(reply, "\x81\x80\0\1\0\0\0\0\0\0", NS_HFIXEDSZ - 2);
	buffer_append(reply, query.question, query.question_size);

	if (text_starts_with(name, "plain.") && query.type == ns_t_a) {
		add_address(reply, name, 200, "203.0.113.10");
	} else if (text_starts_with(name, "plain.")) {
		add_address(reply, name, 200, "2001:db8:1::10");
		add_address(reply, name, 200, "2001:db8:9::10");
		add_address(reply, name, 200, "::ffff:203.0.113.10");
	} else if (strstr("mixed.example inner.example unlisted.example", name)) {
		add_address(reply, name, 30, "10.1.2.3");
		add_address(reply, name, 30, "127.0.0.1");
		add_address(reply, name, 30, "169.254.169.254");
		add_address(reply, name, 30, "203.0.113.11");
	} else if (text_starts_with(name, "rotating.")) {
		add_numbered(reply, name, 0, zone->query_count);
	} else if (text_starts_with(name, "chain.") && udp) {
		reply->data[2] |= 0x02;
	} else if (text_starts_with(name, "chain.")) {
		add_chain(reply);
	} else {
		reply->data[3] |= text_starts_with(name, "broken.") ? ns_r_servfail : ns_r_nxdomain;
	}
}

void zone_open(struct zone *zone)
{
	const struct sockaddr_in place = { .sin_family = AF_INET,
		                           .sin_port = htons(5353),
		                           .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	*zone = (struct zone){
		.udp_fd = netns_socket(NETNS_HERE, AF_INET, SOCK_DGRAM | SOCK_NONBLOCK),
		.tcp_fd = netns_socket(NETNS_HERE, AF_INET, SOCK_STREAM | SOCK_NONBLOCK)
	};
	cr_assert_eq(bind(zone->udp_fd, (const void *)&place, sizeof(place)), 0);
	cr_assert_eq(bind(zone->tcp_fd, (const void *)&place, sizeof(place)), 0);
	cr_assert_eq(listen(zone->tcp_fd, 8), 0);
}

static void serve_stream(struct zone *zone)
{
	_cleanup_close_ int fd = accept(zone->tcp_fd, NULL, NULL);
	_cleanup_buffer_ struct buffer reply = {};
	uint8_t query[UINT16_MAX];
	uint16_t length;

	if (fd < 0 || fd_read_exact(fd, &length, 2) || fd_read_exact(fd, query, ntohs(length)))
		return;
	answer(zone, query, ntohs(length), false, &reply);
	length = htons(reply.size);
	cr_assert(!fd_write_all(fd, &length, 2) && !fd_write_all(fd, reply.data, reply.size));
}

void zone_serve(struct zone *zone)
{
	_cleanup_buffer_ struct buffer reply = {};
	struct sockaddr_in peer;
	socklen_t peer_size = sizeof(peer);
	uint8_t query[DNS_QUERY_MAX];
	ssize_t size = recvfrom(zone->udp_fd, query, sizeof(query), 0, (void *)&peer, &peer_size);

	if (size > 0)
		answer(zone, query, size, true, &reply);
	if (reply.size)
		sendto(zone->udp_fd, reply.data, reply.size, 0, (void *)&peer, peer_size);
	serve_stream(zone);
}
