/* SPDX-License-Identifier: Apache-2.0 */
/* Frames that are not plain TCP or UDP to a listed address, and what the filter answers. */
#include "tests/unit/filter/named.h"

#define EVERYTHING(action)                                                                    \
	EGRESS(action, "{cidr: 0.0.0.0/0}, {cidr: '::/0'}, {cidr: 0.0.0.0/0, protocol: udp}," \
	               "{cidr: '::/0', protocol: udp}")
#define RAW_TO(box, protocol, address) \
	((struct conversation[]){ conversation(box, protocol, address, 0) })
#define PING TEXT("\x08\0\0\0\0\0\0\0")
#define PING6 TEXT("\x80\0\0\0\0\0\0\0")

static struct frame *syn(struct box *box, const char *address)
{
	return frame_build(TCP_TO(box, address, 443), OUT, SYN, -1, NOTHING);
}

static const char *syn_with_byte(struct box *box, const char *address, size_t offset, uint8_t value)
{
	struct frame *frame = syn(box, address);

	frame->bytes[offset] = value;
	return box_filter(box, OUT, frame);
}

static const char *syn_with_options(struct box *box, const char *address)
{
	struct frame *frame = syn(box, address);

	frame_insert(frame, IP4_END, TEXT("\x94\x04\0\0"));
	frame->bytes[IP4]++;
	frame->bytes[IP4 + 3] += 4;
	return box_filter(box, OUT, frame);
}

FILTER_TEST(only_plain_tcp_and_udp_leave)
{
	static const uint8_t extension_headers[] = { IPPROTO_HOPOPTS, IPPROTO_ROUTING,
		                                     IPPROTO_DSTOPTS, IPPROTO_AH };
	struct box *box = box_create(EVERYTHING("kill"));
	struct frame *frame;

	EXPECT(box_filter(box, OUT, syn(box, SERVER)), "pass open");
	EXPECT(box_filter(box, OUT, syn(box, SERVER6)), "pass open");
	EXPECT(syn_with_byte(box, SERVER, IP4 + 6, 0x40), "pass open"); /* don't fragment */
	EXPECT(syn_with_byte(box, SERVER, IP4 + 6, 0x20), "drop deny:fragment");
	EXPECT(syn_with_byte(box, SERVER, IP4 + 7, 1), "drop deny:fragment");
	EXPECT(syn_with_byte(box, SERVER6, ETH_HLEN + 6, IPPROTO_FRAGMENT), "drop deny:fragment");
	for (size_t i = 0; i < ARRAY_SIZE(extension_headers); i++)
		EXPECT(syn_with_byte(box, SERVER6, ETH_HLEN + 6, extension_headers[i]),
		       "drop kill:protocol");
	EXPECT(syn_with_options(box, SERVER), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, IP4, 0x65), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, IP4 + 3, 39), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, IP4 + 3, 41), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER6, ETH_HLEN + 5, 21), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, IP4_END + 12, 0x40), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, IP4_END + 12, 0x60), "drop kill:bad_packet");
	EXPECT(syn_with_byte(box, SERVER, ETH_HLEN - 2, 0x88), "drop kill:bad_packet");
	EXPECT(box_filter(box, OUT, syn(box, "::ffff:" SERVER)), "drop kill:bad_packet");

	frame = syn(box, SERVER);
	frame_insert(frame, ETH_HLEN - 2, TEXT("\x81\0\0\x05"));
	EXPECT(box_filter(box, OUT, frame), "drop kill:bad_packet");

	EXPECT(syn_with_byte(box, SERVER, IP4 + 15, 255), "drop kill:forged_source");
	EXPECT(syn_with_byte(box, SERVER6, ETH_HLEN + 23, 3), "drop kill:forged_source");
	EXPECT(client_says(RAW_TO(box, IPPROTO_ICMP, SERVER), PING), "drop kill:protocol");
	EXPECT(client_says(RAW_TO(box, IPPROTO_ICMPV6, SERVER6), PING6), "drop kill:protocol");
	EXPECT(client_says(RAW_TO(box, IPPROTO_SCTP, SERVER), filler(40)), "drop kill:protocol");

	box_set_policy(box, EVERYTHING("audit"));
	EXPECT(syn_with_options(box, SERVER), "drop deny:bad_packet");
}

static const char *arp(struct box *box, uint32_t sender_end, uint32_t target_end)
{
	struct frame *frame = syn(box, SERVER);
	struct address sender = address_of_slot4(box->link.slot, sender_end);
	struct address target = address_of_slot4(box->link.slot, target_end);

	frame_insert(frame, ETH_HLEN - 2, TEXT("\x08\x06\0\x01\x08\0\x06\x04\0\x01"));
	memcpy(frame->bytes + ETH_HLEN + 14, &sender.words[3], 4);
	memcpy(frame->bytes + ETH_HLEN + 24, &target.words[3], 4);
	return box_filter(box, OUT, frame);
}

static const char *solicit(struct conversation *talk, uint32_t target_end)
{
	struct address target = address_of_slot6(talk->box->link.slot, target_end);

	return client_says(talk, join(TEXT("\x87\0\0\0\0\0\0\0"),
	                              (struct bytes){ target.bytes, sizeof(target) }));
}

FILTER_TEST(a_kernels_chatter_never_kills_and_never_leaves)
{
	struct box *box = box_create(V1);
	struct conversation *group = RAW_TO(box, IPPROTO_ICMPV6, "ff02::1:ff00:1");

	EXPECT(arp(box, SANDBOX_END_INSIDE, SANDBOX_END_HOST), "pass");
	EXPECT(arp(box, SANDBOX_END_HOST, SANDBOX_END_HOST), "drop");
	EXPECT(arp(box, SANDBOX_END_INSIDE, SANDBOX_END_INSIDE), "drop");
	EXPECT(solicit(group, SANDBOX_END_HOST), "pass");
	EXPECT(solicit(group, SANDBOX_END_INSIDE), "drop");
	EXPECT(solicit(RAW_TO(box, IPPROTO_ICMPV6, SERVER6), SANDBOX_END_HOST), "drop");
	address_parse("fe80::99", &group->addresses[OUT]);
	EXPECT(solicit(group, SANDBOX_END_HOST), "drop");

	/* A router solicitation, MLD, IGMP with its router alert, and "port unreachable". */
	EXPECT(client_says(group, TEXT("\x85\0\0\0\0\0\0\0")), "drop");
	EXPECT(client_says(RAW_TO(box, IPPROTO_HOPOPTS, "ff02::16"), filler(36)), "drop");
	EXPECT(syn_with_options(box, "224.0.0.22"), "drop");
	EXPECT(client_says(RAW_TO(box, IPPROTO_ICMP, SERVER), TEXT("\x03\x03\0\0\0\0\0\0")),
	       "drop");
	EXPECT(knock(UDP_TO(box, "224.0.0.251", 5353)), "drop deny:multicast");
	EXPECT(knock(UDP_TO(box, "ff02::fb", 5353)), "drop deny:multicast");
	EXPECT(knock(UDP_TO(box, "255.255.255.255", 67)), "drop deny:multicast");
}

FILTER_TEST(a_wide_rule_covers_no_metadata_host_or_sandbox)
{
	static const char *const uncovered[] = {
		"169.254.169.254", "100.100.100.200", "168.63.129.16",    "fd00:ec2::254",
		"127.0.0.1",       "64:ff9b::7f00:1", "2002:a9fe:a9fe::", "64:ff9b::a9fe:a9fe",
		"169.254.64.1",    "169.254.64.6",    "fdcc:c1a0::1",     "fdcc:c1a0:0:1::2",
		"240.204.0.1",     "fe80::1",         "::c000:207",
	};
	struct box *box = box_create(EVERYTHING("kill"));

	for (size_t i = 0; i < ARRAY_SIZE(uncovered); i++) {
		EXPECT(knock(TCP_TO(box, uncovered[i], 80)), "drop kill:unlisted");
		EXPECT(knock(UDP_TO(box, uncovered[i], 80)), "drop kill:unlisted");
	}
	EXPECT(knock(TCP_TO(box, "64:ff9b::" SERVER, 80)), "pass open");
	EXPECT(knock(TCP_TO(box, HOST4, 80)), "reject deny:not_forwarded");
	EXPECT(knock(TCP_TO(box, HOST6, 80)), "reject deny:not_forwarded");

	box_set_policy(box, ALLOW("{cidr: 169.254.169.254}, {cidr: " HOST4 "}, {cidr: '" HOST6 "'},"
	                          "{cidr: " SERVER "}"));
	EXPECT(knock(TCP_TO(box, "169.254.169.254", 80)), "pass open");
	EXPECT(knock(TCP_TO(box, HOST4, 80)), "pass open");
	EXPECT(knock(TCP_TO(box, HOST6, 80)), "pass open");
	EXPECT(knock(TCP_TO(box, "64:ff9b::" SERVER, 80)), "drop kill:unlisted");
}

/* The filter must have made `frame` into `wanted`, but for IP's own choices. */
static void expect_frame(struct frame *frame, const struct frame *wanted, bool ipv6)
{
	size_t addresses = ETH_HLEN + (ipv6 ? 8 : 12);

	cr_assert_eq(frame->size, wanted->size);
	cr_expect(frame_checksums_hold(frame));
	cr_expect_arr_eq(frame->bytes, wanted->bytes, ETH_HLEN);
	cr_expect_arr_eq(frame->bytes + addresses, wanted->bytes + addresses,
	                 frame->size - addresses);
}

FILTER_TEST(refusals_are_answered_as_a_closed_port_would)
{
	struct box *box = NAMED_BOX("deny");
	static struct frame frame;

	for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
		const char *server = ipv6 ? SERVER6 : SERVER;
		size_t end = ipv6 ? IP6_END : IP4_END;
		struct conversation *talk = TCP_TO(box, server, 80);
		struct bytes error;

		frame = *frame_build(talk, OUT, SYN, -1, NOTHING);
		EXPECT(box_filter(box, OUT, &frame), "reject deny:unlisted");
		talk->start[IN] = 0;
		expect_frame(&frame, frame_build(talk, IN, RST | ACK, 0, NOTHING), ipv6);

		talk = shake_hands(TCP_TO(box, server, 443));
		frame = *frame_build(talk, OUT, ACK, 0, filler(lab_payload_max()));
		EXPECT(box_filter(box, OUT, &frame), "reject deny:not_tls");
		expect_frame(&frame, frame_build(talk, IN, RST, 0, NOTHING), ipv6);

		talk = UDP_TO(box, server, 443);
		frame = *frame_build(talk, OUT, 0, 0, filler(1201));
		error = join(ipv6 ? TEXT("\x01\x04\0\0\0\0\0\0") : TEXT("\x03\x03\0\0\0\0\0\0"),
		             (struct bytes){ frame.bytes + ETH_HLEN, end - ETH_HLEN + 8 });
		EXPECT(box_filter(box, OUT, &frame), "reject deny:quic");
		error = with_byte(with_byte(error, 2, frame.bytes[end + 2]), 3,
		                  frame.bytes[end + 3]);
		talk->protocol = ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
		expect_frame(&frame, frame_build(talk, IN, 0, 0, error), ipv6);
	}
}

FILTER_TEST(dns_goes_to_the_sandboxs_own_resolver_alone)
{
	struct box *box = box_create(V1);
	static struct frame frame;

	for (int tcp = 0; tcp <= 1; tcp++) {
		struct conversation seen[2];

		seen[OUT] = conversation(box, tcp ? IPPROTO_TCP : IPPROTO_UDP, RESOLVER(box), 53);
		seen[IN] = seen[OUT];
		seen[IN].ports[IN] = tcp ? RESOLVER_TCP_PORT : RESOLVER_UDP_PORT;
		for (enum way way = OUT; way <= IN; way++) {
			frame = *frame_build(&seen[way], way, ACK, 0, filler(31));
			EXPECT(box_filter(box, way, &frame), "pass");
			expect_frame(&frame, frame_build(&seen[!way], way, ACK, 0, filler(31)),
			             false);
		}
		EXPECT(knock(&seen[IN]), "drop kill:unlisted");
	}
	EXPECT(knock(UDP_TO(box, RESOLVER_OF_SLOT(box->link.slot ^ 1), 53)), "drop kill:unlisted");
	EXPECT(knock(UDP_TO(box, SERVER, 53)), "drop kill:unlisted");
}

FILTER_TEST(only_answers_come_in)
{
	struct box *box = box_create(EVERYTHING("kill"));
	struct conversation *tcp = TCP_TO(box, SERVER, 22), *udp = UDP_TO(box, SERVER6, 123);

	EXPECT(send_at(tcp, IN, SYN, -1, NOTHING), "drop");
	EXPECT(server_says(tcp, filler(5)), "drop");
	EXPECT(server_says(udp, filler(5)), "drop");
	EXPECT(server_says(RAW_TO(box, IPPROTO_ICMP, SERVER), PING), "drop");
	EXPECT(server_says(RAW_TO(box, IPPROTO_ICMPV6, SERVER6), PING6), "drop");

	EXPECT(server_says(shake_hands(tcp), filler(5)), "pass");
	EXPECT(send_at(tcp, IN, SYN, -1, NOTHING), "drop");
	EXPECT(knock(udp), "pass open");
	EXPECT(server_says(udp, filler(5)), "pass");
	udp->ports[IN]++;
	EXPECT(server_says(udp, filler(5)), "drop");

	/* "Packet too big". */
	EXPECT(server_says(RAW_TO(box, IPPROTO_ICMP, SERVER), TEXT("\x03\x04\0\0\0\0\x05\0")),
	       "pass");
	EXPECT(server_says(RAW_TO(box, IPPROTO_ICMPV6, SERVER6), TEXT("\x02\0\0\0\0\0\x05\0")),
	       "pass");
}
