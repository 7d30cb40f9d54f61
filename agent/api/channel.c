/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/api/channel.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/message.h"
#include "base/reader.h"

#define HEADER_SIZE 4
#define READ_MAX (256u << 10)

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(CHANNEL_FDS_MAX * sizeof(int))];
};

static void close_all(int *fds, size_t *count)
{
	while (*count)
		closep(&fds[--*count]);
}

/* False when the time is up. */
static bool wait_for(int fd, short events, int timeout_ms, uint64_t since_ns)
{
	int left = timeout_ms - (int)((clock_ns(CLOCK_MONOTONIC) - since_ns) / NS_PER_MS);

	if (timeout_ms != CHANNEL_FOREVER && left <= 0)
		return false;
	return poll(&(struct pollfd){ .fd = fd, .events = events }, 1,
	            timeout_ms == CHANNEL_FOREVER ? -1 : left) != 0;
}

static int send_some(struct channel *channel)
{
	struct iovec data = { channel->out.data, channel->out.size };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };
	size_t fds_size = channel->sending_count * sizeof(int);
	union control control = {};
	ssize_t sent;

	if (fds_size && channel->sending_at) {
		data.iov_len = channel->sending_at;
	} else if (fds_size) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fds_size),
			                           .cmsg_level = SOL_SOCKET,
			                           .cmsg_type = SCM_RIGHTS };
		memcpy(control.space + CMSG_LEN(0), channel->sending_fds, fds_size);
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fds_size);
	}
	sent = sendmsg(channel->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	if (header.msg_control)
		close_all(channel->sending_fds, &channel->sending_count);
	channel->sending_at -= MIN(channel->sending_at, (size_t)sent);
	buffer_drop_front(&channel->out, sent);
	return 0;
}

static void free_sent(struct channel *channel)
{
	if (channel->wipes_sent && channel->out.data)
		explicit_bzero(channel->out.data, channel->out.capacity);
	buffer_free(&channel->out);
}

int channel_flush(struct channel *channel, int timeout_ms)
{
	uint64_t since = clock_ns(CLOCK_MONOTONIC);

	while (channel->out.size) {
		int r = send_some(channel);

		if (r < 0 && (r != -EAGAIN || !wait_for(channel->fd, POLLOUT, timeout_ms, since)))
			return r;
	}
	free_sent(channel);
	return 0;
}

int channel_send_fds(struct channel *channel, const ProtobufCMessage *message, const int *fds,
                     size_t count)
{
	uint32_t size = htonl(protobuf_c_message_get_packed_size(message));
	int r;

	if (count) {
		if (channel->sending_count || count > CHANNEL_FDS_MAX)
			abort();
		memcpy(channel->sending_fds, fds, count * sizeof(int));
		channel->sending_count = count;
		channel->sending_at = channel->out.size;
	}
	if (ntohl(size) > CHANNEL_MESSAGE_MAX)
		return -EMSGSIZE;
	buffer_append(&channel->out, &size, sizeof(size));
	message_pack(message, &channel->out);
	r = channel_flush(channel, 0);
	return r == -EAGAIN ? 0 : r;
}

int channel_send(struct channel *channel, const ProtobufCMessage *message)
{
	return channel_send_fds(channel, message, NULL, 0);
}

short channel_events(const struct channel *channel)
{
	return POLLIN | (channel->out.size ? POLLOUT : 0);
}

static void keep_fds(struct channel *channel, const union control *control)
{
	size_t count = (control->header.cmsg_len - CMSG_LEN(0)) / sizeof(int);

	close_all(channel->received_fds, &channel->received_count);
	for (size_t i = 0; i < count; i++) {
		int fd;

		memcpy(&fd, control->space + CMSG_LEN(i * sizeof(int)), sizeof(fd));
		if (i < CHANNEL_FDS_MAX)
			channel->received_fds[channel->received_count++] = fd;
		else
			close(fd);
	}
}

static int receive_some(struct channel *channel, size_t wanted)
{
	size_t had = channel->in.size;
	struct iovec data = { buffer_extend(&channel->in, wanted), wanted };
	union control control;
	struct msghdr header = { .msg_iov = &data,
		                 .msg_iovlen = 1,
		                 .msg_control = &control,
		                 .msg_controllen = sizeof(control) };
	ssize_t got = recvmsg(channel->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	buffer_truncate(&channel->in, had + MAX(got, 0));
	if (got <= 0)
		return got == 0 || errno == ECONNRESET ? -EPIPE : error_negative(errno);
	if (header.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		keep_fds(channel, &control);
	return 0;
}

static struct reader unread(const struct channel *channel)
{
	struct reader reader = reader_of(channel->in.data, channel->in.size);

	reader_bytes(&reader, channel->in_at);
	return reader;
}

bool channel_has_message(const struct channel *channel)
{
	struct reader reader = unread(channel);

	return reader_bytes(&reader, reader_number(&reader, HEADER_SIZE));
}

int channel_receive(struct channel *channel, const ProtobufCMessageDescriptor *type, int timeout_ms,
                    void *out)
{
	uint64_t since = clock_ns(CLOCK_MONOTONIC);
	ProtobufCMessage *message;

	for (;;) {
		struct reader reader = unread(channel);
		size_t size = reader_number(&reader, HEADER_SIZE), wanted = READ_MAX;
		int r;

		if (size > (channel->receive_max ?: CHANNEL_MESSAGE_MAX))
			return -EMSGSIZE;
		if (!reader.failed && reader.left >= size) {
			message = message_unpack(type, reader.next, size);
			channel->in_at += HEADER_SIZE + size;
			break;
		}
		if (channel->in_at)
			buffer_drop_front(&channel->in, channel->in_at);
		channel->in_at = 0;
		if (!channel->reads_ahead)
			wanted = MIN(HEADER_SIZE + size - channel->in.size, READ_MAX);
		r = receive_some(channel, wanted);
		if (r < 0 && (r != -EAGAIN || !wait_for(channel->fd, POLLIN, timeout_ms, since)))
			return r;
	}
	if (channel->in_at == channel->in.size) {
		buffer_free(&channel->in);
		channel->in_at = 0;
	}
	*(ProtobufCMessage **)out = message;
	return message ? 0 : -EBADMSG;
}

int channel_take_fd(struct channel *channel, size_t index)
{
	return index < channel->received_count ? TAKE_FD(channel->received_fds[index]) : -1;
}

void channel_close(struct channel *channel)
{
	closep(&channel->fd);
	close_all(channel->received_fds, &channel->received_count);
	close_all(channel->sending_fds, &channel->sending_count);
	buffer_free(&channel->in);
	channel->in_at = 0;
	free_sent(channel);
}
