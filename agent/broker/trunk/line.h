/* SPDX-License-Identifier: Apache-2.0 */
/* A channel in the broker's loop. It starts zeroed but for the members above the blank line. */
#pragma once

#include "agent/api/channel.h"
#include "agent/broker/proxy/loop.h"

struct line {
	const ProtobufCMessageDescriptor *hears;
	void (*heard)(void *message); /* frees it */
	void (*ended)(int cause);     /* ends the process */
	struct channel channel;

	struct loop_watch watch;
};

void line_open(struct line *line, int fd);
/* Never waits. A peer that lets too much pile up ends the line. */
void line_send(struct line *line, const ProtobufCMessage *message);
/* Takes the descriptor, if there is one, and waits until all has left. */
void line_send_now(struct line *line, const ProtobufCMessage *message, int fd);
