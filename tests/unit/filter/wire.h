/* SPDX-License-Identifier: Apache-2.0 */
/* Building frames, and playing both ends of a connection. Outcomes are those of box_filter(). */
#pragma once

#include <netinet/in.h>

#include "schemas/address_text.h"
#include "tests/unit/filter/lab.h"
#include "tests/unit/filter/streams.h"

enum {
	FIN = 0x01,
	SYN = 0x02,
	RST = 0x04,
	ACK = 0x10,
	URG = 0x20,
	ECN = 0xc0
};

#define IP4 ETH_HLEN /* where the headers start, without options */
#define IP4_END (ETH_HLEN + 20)
#define IP6_END (ETH_HLEN + 40)

struct conversation {
	struct box *box;
	bool ipv6;
	uint8_t protocol;
	struct address addresses[2]; /* each of these is by the way in which that end sends */
	uint16_t ports[2];
	uint32_t start[2]; /* the sequence number of the first byte */
	uint32_t sent[2];  /* bytes and FINs so far */
};

/* From a fresh port. An address with a colon goes over IPv6, even a mapped one. */
struct conversation conversation(struct box *box, uint8_t protocol, const char *address,
                                 uint16_t port);
#define TCP_TO(box, address, port) \
	((struct conversation[]){ conversation(box, IPPROTO_TCP, address, port) })
#define UDP_TO(box, address, port) \
	((struct conversation[]){ conversation(box, IPPROTO_UDP, address, port) })

#define RESOLVER_OF_SLOT(slot) \
	address_format((struct address[]){ address_of_slot4(slot, SANDBOX_END_HOST) }).text
#define RESOLVER(box) RESOLVER_OF_SLOT((box)->link.slot)

/*
 * The frame lasts until the next is built. `offset` is in the sender's stream, where a SYN is at
 * -1. Other protocols than TCP and UDP get no header.
 */
struct frame *frame_build(const struct conversation *talk, enum way way, uint8_t flags, int offset,
                          struct bytes payload);
void frame_insert(struct frame *frame, size_t offset, struct bytes bytes);
bool frame_checksums_hold(const struct frame *frame);

const char *send_at(struct conversation *talk, enum way way, uint8_t flags, int offset,
                    struct bytes payload);
/* The next segment, with ACK, or the next datagram. */
const char *send_next(struct conversation *talk, enum way way, uint8_t flags, struct bytes payload);
/* A SYN, or a datagram. */
const char *knock(struct conversation *talk);
/* All three packets, which must pass. */
struct conversation *shake_hands(struct conversation *talk);
/* The client's bytes, each segment acknowledged, up to the first outcome that is not "pass". */
const char *send_in_segments(struct conversation *talk, struct bytes stream, size_t size);

static inline const char *client_says(struct conversation *talk, struct bytes payload)
{
	return send_next(talk, OUT, 0, payload);
}

static inline const char *server_says(struct conversation *talk, struct bytes payload)
{
	return send_next(talk, IN, 0, payload);
}
