/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sensor/reader.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/sensor/guest_stream.h"
#include "agent/sensor/gvisor.h"
#include "base/clock.h"
#include "plugins/plugin.h"

/* Five times what a socket takes by default. A larger message is counted as lost. */
#define MESSAGE_SIZE_MAX (1 << 20)

static uint8_t message[MESSAGE_SIZE_MAX];
static struct gvisor_parser parser;

/* It waits for the supervisor, and the sandbox for it, so a flood hides nothing. */
static void send_record(void *channel, const struct sensor_record *record)
{
	if (send(*(int *)channel, record, sensor_record_size(record), MSG_NOSIGNAL) < 0)
		_exit(errno);
}

static void send_bare(int channel, enum sensor_record_type type, uint32_t detail)
{
	sensor_record_begin(&parser.record, type, detail);
	send_record(&channel, &parser.record);
}

/* Returns the message's whole size, or 0 at the end. */
static ssize_t receive(int connection)
{
	ssize_t size = recv(connection, message, sizeof(message), MSG_TRUNC);

	if (size < 0)
		return errno == ECONNRESET || errno == ENOTCONN ? 0 : -errno;
	return size;
}

static int serve_gvisor(int connection, int channel)
{
	_cleanup_buffer_ struct buffer answer = {};
	ssize_t size = receive(connection);
	int r;

	if (size <= 0)
		return (int)size;
	r = gvisor_parse_handshake(message, MIN((size_t)size, sizeof(message)), &answer);
	if (r < 0)
		return r;
	if (send(connection, answer.data, answer.size, MSG_NOSIGNAL) < 0 && errno != EPIPE)
		return -errno;
	/* Nothing in this process's memory can reach the sandbox after this. */
	if (shutdown(connection, SHUT_WR) < 0)
		return -errno;

	while (!r && (size = receive(connection)) > 0) {
		if (size > MESSAGE_SIZE_MAX)
			send_bare(channel, SENSOR_LOSS, 1);
		else
			r = gvisor_parse_message(&parser, message, size);
	}
	return r ?: (int)size;
}

/* A VMM's hybrid vsock would take a shutdown for the end of both directions. */
static int serve_guest(int connection, int channel, bool adopted)
{
	_cleanup_(guest_stream_free) struct guest_parser stream = { .emit = send_record,
		                                                    .context = &channel };
	ssize_t size = 0;

	if (!adopted && shutdown(connection, SHUT_WR) < 0)
		return -errno;
	while (!stream.garbled && (size = receive(connection)) > 0)
		guest_stream_take(&stream, message, MIN((size_t)size, sizeof(message)),
		                  clock_ns(CLOCK_MONOTONIC));
	guest_stream_finish(&stream);
	return (int)MIN(size, 0);
}

static int confine_reader(const struct sensor_options *options, int listener, int channel,
                          pid_t parent)
{
	static const int calls[] = { SCMP_SYS(accept4), SCMP_SYS(readlinkat), SCMP_SYS(recvfrom),
		                     SCMP_SYS(sendto), SCMP_SYS(shutdown) };
	const struct confinement confinement = {
		.id = options->id,
		.parent = parent,
		.calls = calls,
		.call_count = ARRAY_SIZE(calls),
	};
	const int keep[] = { listener, channel };
	int r = confine_shed_inheritance(keep, ARRAY_SIZE(keep));

	if (r < 0)
		return r;
	if ((options->root && chroot(options->root) < 0) || chdir("/") < 0)
		return -errno;
	return confine_process(&confinement);
}

int sensor_reader_run(const struct sensor_options *options, int listener, int channel, pid_t parent)
{
	_cleanup_close_ int connection = -1;
	int r;

	prctl(PR_SET_NAME, "corpoclaw-sense");
	r = confine_reader(options, listener, channel, parent);
	if (r < 0)
		return r;
	parser.root = AT_FDCWD;
	parser.emit = send_record;
	parser.context = &channel;

	/*
	 * EINVAL: the supervisor has shut the socket, since the runtime is gone and never called.
	 */
	connection = options->socket_path ? accept4(listener, NULL, NULL, 0) : listener;
	if (connection < 0 && errno != EINVAL)
		return -errno;
	if (connection >= 0)
		r = options->format == CORPOCLAW_SENSOR_GUEST
		            ? serve_guest(connection, channel, !options->socket_path)
		            : serve_gvisor(connection, channel);
	if (!r)
		send_bare(channel, SENSOR_END, 0);
	parser.context = NULL;
	return r;
}
