/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/channel.h"

#include <string.h>
#include <sys/socket.h>

static const char *const step_names[INIT_STEP_COUNT] = {
	[INIT_STEP_LAUNCH] = "read its command",
	[INIT_STEP_DIRECTORY] = "enter the working directory",
	[INIT_STEP_PRIVILEGES] = "give up its privileges",
	[INIT_STEP_LIMITS] = "set the process limits",
	[INIT_STEP_TERMINAL] = "make a terminal",
	[INIT_STEP_LANDLOCK] = "apply the Landlock rules",
	[INIT_STEP_SECCOMP] = "install the seccomp filter",
	[INIT_STEP_FORK] = "start the command",
	[INIT_STEP_WAIT] = "wait for the command",
};

int channel_send(const struct channel *channel, enum init_message_type type, uint16_t value,
                 uint16_t detail)
{
	struct init_message message = { INIT_PROTOCOL_VERSION, type, value, detail };

	return send(channel->fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0
	               ? -errno
	               : 0;
}

static int receive_message(struct channel *channel)
{
	while (channel->received < sizeof(channel->incoming)) {
		ssize_t got = recv(channel->fd, (char *)&channel->incoming + channel->received,
		                   sizeof(channel->incoming) - channel->received, MSG_DONTWAIT);

		if (got <= 0)
			return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
		channel->received += got;
	}
	channel->received = 0;
	return 0;
}

int channel_receive_status(struct channel *channel, struct error *err)
{
	const struct init_message *message = &channel->incoming;

	for (;;) {
		int r = receive_message(channel);

		if (r < 0)
			return r;
		if (message->version != INIT_PROTOCOL_VERSION)
			return error_set(
				err, EPROTO,
				"the sandbox's init speaks protocol %u, and this plugin %u",
				message->version, INIT_PROTOCOL_VERSION);
		if (message->type == INIT_EXITED && channel->started && message->value <= UINT8_MAX)
			return message->value;
		/* Its errno only goes into the text: as ours it could pose as -EAGAIN. */
		if (message->type == INIT_FAILED && message->value < INIT_STEP_COUNT)
			return error_set(err, EIO, "the sandbox's init cannot %s: %s",
			                 step_names[message->value], strerror(message->detail));
		if (message->type != INIT_STARTED || channel->started)
			return error_set(err, EPROTO, "the sandbox's init sent a bad message");
		channel->started = true;
	}
}
