/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/delta.h"

#include "base/reader.h"

static uint64_t read_size(struct reader *reader)
{
	uint64_t size = 0;

	for (unsigned int shift = 0; shift < 63; shift += 7) {
		uint64_t byte = reader_number(reader, 1);

		size |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return size;
	}
	reader->failed = true;
	return 0;
}

/* Little-endian, with only those bytes that have their bit in `present`. */
static uint64_t read_sparse(struct reader *reader, unsigned int present)
{
	uint64_t value = 0;

	for (unsigned int i = 0; present >> i; i++)
		if (present >> i & 1)
			value |= reader_number(reader, 1) << (8 * i);
	return value;
}

bool delta_apply(const struct buffer *base, const struct buffer *delta, size_t most,
                 struct buffer *out)
{
	struct reader reader = reader_of(delta->data, delta->size);
	uint64_t base_size = read_size(&reader), size = read_size(&reader);

	if (reader.failed || base_size != base->size || size > most)
		return false;
	while (reader.left) {
		unsigned int instruction = reader_number(&reader, 1);
		uint64_t length = instruction;
		const void *bytes;

		if (instruction & 0x80) {
			uint64_t offset = read_sparse(&reader, instruction & 0x0f);

			length = read_sparse(&reader, instruction >> 4 & 0x07) ?: 0x10000;
			if (offset + length > base->size)
				return false;
			bytes = base->data + offset;
		} else {
			bytes = reader_bytes(&reader, length);
		}
		if (reader.failed || !length || length > size - out->size)
			return false;
		buffer_append(out, bytes, length);
	}
	return out->size == size;
}
