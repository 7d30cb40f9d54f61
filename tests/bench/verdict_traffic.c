/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/bench/verdict_traffic.h"

#include <err.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "schemas/address_text.h"

#define PORT 443

struct name_key rule_name(uint32_t rule)
{
	struct name_key key = {};

	snprintf(key.name, sizeof(key.name), "h%06u.example.com", rule);
	return key;
}

/* Each rule has a /24 of its own, scattered over 16.0.0.0/4. */
static struct address address_in(uint32_t rule, uint8_t last)
{
	return address_from_ipv4(htonl(16u << 24 | (rule * 648061 & 0xfffff) << 8 | last));
}

struct address rule_address(uint32_t rule)
{
	return address_in(rule, 7);
}

struct buffer rules_text(const char *policy_name, uint32_t count)
{
	struct buffer text = {};

	buffer_printf(&text, "version: 1\nname: %s\negress:\n allow:\n", policy_name);
	for (uint32_t rule = 0; rule < count; rule++) {
		const struct address network = rule % 4 ? address_in(rule, 0) : rule_address(rule);

		if (rule_has_name(rule))
			buffer_printf(&text, " - name: %s\n", rule_name(rule).name);
		else
			buffer_printf(&text, " - {cidr: %s/%d, ports: [%d]}\n",
			              address_format(&network).text, rule % 4 ? 24 : 32, PORT);
	}
	return text;
}

static int read_text(void *context, const char *path _unused_, struct buffer *out)
{
	const struct buffer *text = context;

	buffer_append(out, text->data, text->size);
	return 0;
}

struct policy *rules_compile(const struct buffer *text)
{
	const struct policy_loader loader = { .read = read_text, .context = (void *)text };
	struct policy *policy;
	struct error error;

	if (policy_compile(&loader, "bench.yaml", NULL, &policy, &error) < 0)
		errx(1, "%s", error.message);
	return policy;
}

static void put(struct frame *frame, const void *bytes, size_t size)
{
	memcpy(frame->bytes + frame->size, bytes, size);
	frame->size += size;
}

/* Both streams start at 0. The filter reads no checksum. */
static struct frame segment(const struct talk *talk, bool outward, uint8_t flags, size_t size)
{
	const struct iphdr ip = {
		.version = 4,
		.ihl = 5,
		.tot_len = htons(sizeof(ip) + sizeof(struct tcphdr) + size),
		.protocol = IPPROTO_TCP,
		.saddr = (outward ? talk->local : talk->remote).words[3],
		.daddr = (outward ? talk->remote : talk->local).words[3],
	};
	const struct tcphdr tcp = {
		.th_sport = htons(outward ? talk->local_port : PORT),
		.th_dport = htons(outward ? PORT : talk->local_port),
		.th_seq = htonl(!(flags & TH_SYN)),
		.th_ack = htonl(!!(flags & TH_ACK)),
		.th_off = 5,
		.th_flags = flags,
	};
	struct frame frame = {};

	put(&frame, &(struct ethhdr){ .h_proto = htons(ETH_P_IP) }, ETH_HLEN);
	put(&frame, &ip, sizeof(ip));
	put(&frame, &tcp, sizeof(tcp));
	return frame;
}

struct frame frame_syn(const struct talk *talk)
{
	return segment(talk, true, TH_SYN, 0);
}

struct frame frame_syn_answer(const struct talk *talk)
{
	return segment(talk, false, TH_SYN | TH_ACK, 0);
}

struct frame frame_hello(const struct talk *talk, const char *name)
{
	const uint8_t n = strlen(name);
	/* A record, a ClientHello, its version, and zeros for the random and the session. */
	const uint8_t head[44] = { 22, 3, 1, 0, n + 56, 1, 0, 0, n + 52, 3, 3 };
	const uint8_t suites[] = { 0, 2, 0x13, 1, 1, 0 };
	const uint8_t extensions[] = { 0, n + 9, 0, 0, 0, n + 5, 0, n + 3, 0, 0, n };
	struct frame frame =
		segment(talk, true, TH_ACK, sizeof(head) + sizeof(suites) + sizeof(extensions) + n);

	put(&frame, head, sizeof(head));
	put(&frame, suites, sizeof(suites));
	put(&frame, extensions, sizeof(extensions));
	put(&frame, name, n);
	return frame;
}

struct frame frame_reset(const struct talk *talk)
{
	return segment(talk, true, TH_RST, 0);
}
