/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Byte streams that share the one connection between a courier and its warden. Each has a socket at
 * either end, and a window, so that one that stalls holds up no other.
 */
#pragma once

#include <stdbool.h>

#include "schemas/enclave.pb-c.h"

#define STRANDS_MAX 768
#define STRAND_WINDOW (256u << 10)

struct strand;

/* `send` takes this side's frames to the other. */
void strands_open(bool is_host, void (*send)(const Enclave__Frame *frame));
/* Takes the socket, and sends `opening` with the new strand's number. */
void strand_offer(Enclave__Frame *opening, int fd);
/* For the other side's opening. NULL if it is turned down. It has no socket yet. */
struct strand *strand_accept(const Enclave__Frame *opening);
/* Takes the socket, which does not block. With -1, the strand is over. */
void strand_attach(struct strand *strand, int fd);
/* For the other frames of a strand. False if it breaks the protocol. */
bool strands_hear(const Enclave__Frame *frame);
size_t strands_count(void);
