/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/json.h"

#include <ctype.h>
#include <openssl/crypto.h>

#include "base/text.h"

bool attestation_json_starts(const uint8_t *bytes, size_t size)
{
	size_t at = size ? text_mark_size((const char *)bytes, size) : 0;

	while (at < size && isspace(bytes[at]))
		at++;
	return at < size && bytes[at] == '{';
}

json_t *attestation_json_read(const void *bytes, size_t size)
{
	size_t mark;

	if (!size)
		return NULL;
	mark = text_mark_size(bytes, size);
	return json_loadb((const char *)bytes + mark, size - mark, JSON_REJECT_DUPLICATES, NULL);
}

bool attestation_json_hex(const json_t *object, const char *key, uint8_t *out, size_t size)
{
	size_t length;

	return OPENSSL_hexstr2buf_ex(out, size, &length, json_member_text(object, key), 0) &&
	       length == size;
}
