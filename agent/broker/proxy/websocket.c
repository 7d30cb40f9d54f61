/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/websocket.h"

#include <string.h>

#include "base/reader.h"

#define FINAL 0x80
#define RESERVED 0x70
#define OPCODE 0x0f
#define CONTROL 0x08
#define LAST_DATA 0x02
#define LAST_CONTROL 0x0a
#define MASKED 0x80
#define SHORT_MAX 125
#define TWO_BYTES 126
#define EIGHT_BYTES 127

static void apply_key(struct websocket *socket, const uint8_t *key, uint64_t offset)
{
	uint8_t *bytes = (uint8_t *)socket->piece.data;

	for (size_t i = 0; socket->from_client && i < socket->piece.size; i++)
		bytes[i] ^= key[(offset + i) % WEBSOCKET_KEY_SIZE];
}

static void write_header(struct websocket *socket, uint8_t first, uint64_t size, struct buffer *out)
{
	uint8_t start[] = { first, size };
	size_t width = 0;

	if (size > SHORT_MAX) {
		width = size > UINT16_MAX ? 8 : 2;
		start[1] = size > UINT16_MAX ? EIGHT_BYTES : TWO_BYTES;
	}
	start[1] |= socket->from_client ? MASKED : 0;
	buffer_append(out, start, sizeof(start));
	while (width--)
		*(uint8_t *)buffer_extend(out, 1) = size >> (8 * width);
	/* With a key of its own choice, the workload would choose the very bytes that are sent. */
	if (socket->from_client) {
		arc4random_buf(socket->our_key, WEBSOCKET_KEY_SIZE);
		buffer_append(out, socket->our_key, WEBSOCKET_KEY_SIZE);
	}
	socket->given = 0;
}

static void take_piece(struct websocket *socket, struct reader *reader)
{
	size_t size = MIN(socket->left, reader->left);

	buffer_truncate(&socket->piece, 0);
	buffer_append(&socket->piece, reader_bytes(reader, size), size);
	apply_key(socket, socket->their_key, socket->taken);
	socket->taken += size;
	socket->left -= size;
}

static void give_piece(struct websocket *socket, struct buffer *out)
{
	apply_key(socket, socket->our_key, socket->given);
	socket->given += socket->piece.size;
	buffer_append(out, socket->piece.data, socket->piece.size);
}

static void pass_control(struct websocket *socket, uint8_t first, struct needles *needles,
                         struct reader *reader, struct buffer *out)
{
	struct sieve alone = {};

	take_piece(socket, reader);
	sieve_pass(&alone, needles, &socket->piece, true);
	if (alone.caught) {
		socket->sieve.caught = true;
		socket->sieve.label = alone.label;
	}
	write_header(socket, first, socket->piece.size, out);
	give_piece(socket, out);
}

static void pass_data(struct websocket *socket, struct needles *needles, struct reader *reader,
                      struct buffer *out)
{
	take_piece(socket, reader);
	socket->in_frame = socket->left;
	sieve_pass(&socket->sieve, needles, &socket->piece, socket->final && !socket->left);
	if (!socket->final && socket->piece.size) {
		write_header(socket, socket->opcode, socket->piece.size, out);
		socket->opcode = 0;
	}
	give_piece(socket, out);
}

static const char *check_header(const struct websocket *socket, uint8_t first, bool masked,
                                uint64_t size)
{
	uint8_t opcode = first & OPCODE;

	if (first & RESERVED)
		return "a WebSocket frame uses an extension";
	if (masked != socket->from_client || size > INT64_MAX / 2)
		return "a WebSocket frame has the wrong masking or size";
	if (opcode & CONTROL ? opcode > LAST_CONTROL || !(first & FINAL) || size > SHORT_MAX
	                     : opcode > LAST_DATA || !opcode != socket->in_message)
		return "a WebSocket frame is out of place";
	return NULL;
}

/* Moves the reader only if the header is whole, and with it all of a control frame. */
static const char *start_frame(struct websocket *socket, struct needles *needles,
                               struct reader *reader, struct buffer *out)
{
	struct reader ahead = *reader;
	uint8_t first = reader_number(&ahead, 1), second = reader_number(&ahead, 1);
	uint64_t size = second & ~MASKED;
	const char *fault;
	const uint8_t *key;

	if (size > SHORT_MAX)
		size = reader_number(&ahead, size == TWO_BYTES ? 2 : 8);
	key = reader_bytes(&ahead, second & MASKED ? WEBSOCKET_KEY_SIZE : 0);
	if (ahead.failed)
		return NULL;
	fault = check_header(socket, first, second & MASKED, size);
	if (fault || (first & CONTROL && ahead.left < size))
		return fault;
	*reader = ahead;
	if (socket->from_client)
		memcpy(socket->their_key, key, WEBSOCKET_KEY_SIZE);
	socket->left = size;
	socket->taken = 0;
	if (first & CONTROL) {
		pass_control(socket, first, needles, reader, out);
		return NULL;
	}
	if (!socket->in_message)
		socket->opcode = first & OPCODE;
	socket->final = first & FINAL;
	socket->in_message = !socket->final;
	if (socket->final)
		write_header(socket, FINAL | socket->opcode, socket->sieve.held.size + size, out);
	pass_data(socket, needles, reader, out);
	return NULL;
}

const char *websocket_pass(struct websocket *socket, struct needles *needles, struct buffer *in,
                           struct buffer *out)
{
	struct reader reader = reader_of(in->data, in->size);
	const char *fault = NULL;

	for (size_t before = 0; !fault && reader.left && reader.left != before;) {
		before = reader.left;
		if (socket->in_frame)
			pass_data(socket, needles, &reader, out);
		else
			fault = start_frame(socket, needles, &reader, out);
	}
	buffer_drop_front(in, in->size - reader.left);
	return fault;
}

void websocket_clear(struct websocket *socket)
{
	buffer_free(&socket->sieve.held);
	buffer_free(&socket->piece);
}
