/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/base64.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

void base64_encode(struct buffer *out, const void *data, size_t size)
{
	EVP_EncodeBlock(buffer_extend(out, (size + 2) / 3 * 4), data, (int)size);
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
	_cleanup_buffer_ struct buffer again = {};
	size_t start = out->size, size = length / 4 * 3;
	bool good;

	if (length % 4 || length > INT_MAX)
		return false;
	good = EVP_DecodeBlock(buffer_extend(out, size), (const uint8_t *)text, (int)length) ==
	       (int)size;
	if (good && length) {
		size -= (text[length - 1] == '=') + (text[length - 2] == '=');
		base64_encode(&again, out->data + start, size);
		good = again.size == length && !memcmp(again.data, text, length);
	}
	buffer_truncate(out, good ? start + size : start);
	return good;
}

/* Each alphabet's last two characters become the other's. */
static void swap_alphabets(char *text, size_t length)
{
	static const char from[] = "+/-_", to[] = "-_+/";

	for (size_t i = 0; i < length; i++) {
		const char *found = strchr(from, text[i]);

		if (found)
			text[i] = to[found - from];
	}
}

void base64url_encode(struct buffer *out, const void *data, size_t size)
{
	size_t start = out->size, length = (size * 4 + 2) / 3;

	base64_encode(out, data, size);
	buffer_truncate(out, start + length);
	swap_alphabets(out->data + start, length);
}

bool base64url_decode(struct buffer *out, const char *text, size_t length)
{
	_cleanup_buffer_ struct buffer padded = {};

	buffer_append(&padded, text, length);
	buffer_append(&padded, "===", -length % 4);
	swap_alphabets(padded.data, length);
	return !memchr(padded.data, '=', length) && base64_decode(out, padded.data, padded.size);
}
