/* SPDX-License-Identifier: Apache-2.0 */
#include "cri/reply.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define STATUS_UNKNOWN 2

static const int errnos[] = {
	[1] = ECANCELED, [3] = EINVAL,      [4] = ETIMEDOUT, [5] = ENOENT,
	[6] = EEXIST,    [7] = EACCES,      [8] = ENOBUFS,   [9] = EBUSY,
	[12] = ENOSYS,   [14] = ECONNRESET, [16] = EACCES,
};

static bool is(const char *name, size_t size, const char *wanted)
{
	return size == strlen(wanted) && !memcmp(name, wanted, size);
}

static unsigned int parse_status(const char *value, size_t size)
{
	unsigned int status = 0;

	if (!size || size > 2)
		return STATUS_UNKNOWN;
	for (size_t i = 0; i < size; i++) {
		if (!isdigit((unsigned char)value[i]))
			return STATUS_UNKNOWN;
		status = status * 10 + (value[i] - '0');
	}
	return status;
}

static void decode_percents(const char *value, size_t size, struct buffer *out)
{
	for (size_t i = 0; i < size && out->size < GRPC_COMPLAINT_MAX; i++) {
		char byte = value[i];

		if (byte == '%' && size - i > 2 && isxdigit((unsigned char)value[i + 1]) &&
		    isxdigit((unsigned char)value[i + 2])) {
			byte = (char)strtoul((char[]){ value[i + 1], value[i + 2], 0 }, NULL, 16);
			i += 2;
		}
		buffer_append(out, &byte, 1);
	}
}

void grpc_reply_add_header(struct grpc_reply *reply, const char *name, size_t name_size,
                           const char *value, size_t value_size)
{
	/* A failure is not undone by a second status. */
	if (is(name, name_size, "grpc-status") && !reply->status) {
		reply->has_status = true;
		reply->status = parse_status(value, value_size);
	}
	if (is(name, name_size, "grpc-message"))
		decode_percents(value, value_size, &reply->complaint);
}

void grpc_reply_add_data(struct grpc_reply *reply, const void *data, size_t size)
{
	reply->too_large |= size > GRPC_PREFIX_SIZE + GRPC_MESSAGE_MAX - reply->body.size;
	if (!reply->too_large && size)
		buffer_append(&reply->body, data, size);
}

bool grpc_reply_keep_first(struct grpc_reply *reply)
{
	struct reader in = reader_of(reply->body.data, reply->body.size);

	reader_number(&in, 1);
	if (!reader_bytes(&in, reader_number(&in, 4)))
		return false;
	buffer_truncate(&reply->body, reply->body.size - in.left);
	reply->has_status = true;
	return true;
}

static int explain_status(const struct grpc_reply *reply, struct error *err)
{
	int code = reply->status < ARRAY_SIZE(errnos) ? errnos[reply->status] : 0;
	_cleanup_buffer_ struct buffer said = {};

	if (!reply->complaint.size)
		return error_set(err, code, "gRPC status %u", reply->status);
	text_escape(&said, reply->complaint.data, reply->complaint.size);
	return error_set(err, code, "%s", said.data);
}

int grpc_reply_finish(const struct grpc_reply *reply, struct reader *message, struct error *err)
{
	struct reader in = reader_of(reply->body.data, reply->body.size);
	uint64_t compressed = reader_number(&in, 1), size = reader_number(&in, 4);

	if (reply->too_large)
		return error_set(err, EMSGSIZE, "the answer exceeds %u MiB",
		                 GRPC_MESSAGE_MAX >> 20);
	if (!reply->has_status)
		return error_set(err, EPROTO, "the answer has no gRPC status");
	if (reply->status)
		return explain_status(reply, err);
	if (in.failed || compressed || size != in.left)
		return error_set(err, EPROTO, "the answer is not one uncompressed message");
	*message = in;
	return 0;
}

void grpc_reply_free(struct grpc_reply *reply)
{
	buffer_free(&reply->body);
	buffer_free(&reply->complaint);
}
