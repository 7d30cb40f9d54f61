/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/note.h"

#include <openssl/evp.h>

#include "base/openssl.h"
#include "base/text.h"
#include "evidence/base64.h"

#define ED25519_TYPE "\x01"
#define KEY_ID_SIZE 4
#define SIGNATURE_MARK "\xe2\x80\x94 " /* an em dash */
#define SIGNATURES_MAX 100

int note_check_name(const char *name, struct error *err)
{
	size_t length = 0;

	while (name[length] > ' ' && name[length] <= '~' && name[length] != '+')
		length++;
	if (name[length] || !length || length > NOTE_NAME_MAX)
		return error_set(
			err, EINVAL,
			"'%.300s' is not a node's name: use 1 to %d ASCII characters, with "
			"no space or plus",
			name, NOTE_NAME_MAX);
	return 0;
}

/* The id is its first bytes. */
static struct hash key_hash(const struct note_key *key)
{
	_cleanup_buffer_ struct buffer hashed = {};

	buffer_printf(&hashed, "%s\n" ED25519_TYPE, key->name);
	buffer_append(&hashed, key->public, NOTE_PUBLIC_SIZE);
	return hash_of_bytes(hashed.data, hashed.size);
}

struct note_key_text note_key_format(const struct note_key *key)
{
	_cleanup_buffer_ struct buffer encoded = {};
	uint8_t typed[1 + NOTE_PUBLIC_SIZE] = ED25519_TYPE;
	const struct hash hash = key_hash(key);
	struct note_key_text out;

	memcpy(typed + 1, key->public, NOTE_PUBLIC_SIZE);
	base64_encode(&encoded, typed, sizeof(typed));
	snprintf(out.text, sizeof(out.text), "%s+%.*s+%s", key->name, 2 * KEY_ID_SIZE,
	         hash_hex(&hash).text, encoded.data);
	return out;
}

int note_key_parse(const char *text, size_t length, struct note_key *out, struct error *err)
{
	const char *plus = memchr(text, '+', length);
	size_t name = plus ? (size_t)(plus - text) : length, encoded = name + 2 * KEY_ID_SIZE + 2;
	_cleanup_buffer_ struct buffer typed = {};
	struct note_key_text again;

	if (name > NOTE_NAME_MAX || encoded > length ||
	    !base64_decode(&typed, text + encoded, length - encoded) ||
	    typed.size != 1 + NOTE_PUBLIC_SIZE || typed.data[0] != *ED25519_TYPE)
		return error_set(err, EINVAL,
		                 "this is not a public key; `corpoclaw log key` prints one, as "
		                 "NAME+ID+KEY");
	*out = (struct note_key){};
	memcpy(out->name, text, name);
	memcpy(out->public, typed.data + 1, NOTE_PUBLIC_SIZE);
	again = note_key_format(out);
	if (strlen(again.text) != length || strncasecmp(again.text, text, length) != 0)
		return error_set(err, EINVAL, "the key's id does not fit its name and its bytes");
	return note_check_name(out->name, err);
}

bool note_key_equal(const struct note_key *a, const struct note_key *b)
{
	return !strcmp(a->name, b->name) && !memcmp(a->public, b->public, NOTE_PUBLIC_SIZE);
}

size_t note_text_size(const char *note)
{
	size_t size = strnlen(note, NOTE_SIZE_MAX + 1), signatures = 0;
	const char *gap = size > NOTE_SIZE_MAX ? NULL : strstr(note, "\n\n");

	if (!gap || note[size - 1] != '\n')
		return 0;
	for (size_t i = 0; i < size; i++)
		if ((unsigned char)note[i] < ' ' && note[i] != '\n')
			return 0;
	for (const char *line = gap + 2; *line; line = strchr(line, '\n') + 1)
		if (!text_starts_with(line, SIGNATURE_MARK) || ++signatures > SIGNATURES_MAX)
			return 0;
	return signatures ? gap + 1 - note : 0;
}

static bool signature_holds(const struct note_key *key, const char *text, size_t size,
                            const char *signature)
{
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *public =
		EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->public, NOTE_PUBLIC_SIZE);
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

	return public && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, public) == 1 &&
	       EVP_DigestVerify(context, (const uint8_t *)signature, NOTE_SIGNATURE_SIZE,
	                        (const uint8_t *)text, size) == 1;
}

bool note_is_signed_by(const char *note, const struct note_key *key)
{
	_cleanup_buffer_ struct buffer opening = {};
	const struct hash id = key_hash(key);
	size_t size = note_text_size(note);

	buffer_printf(&opening, "\n" SIGNATURE_MARK "%s ", key->name);
	for (const char *at = note + size; size && (at = strstr(at, opening.data));) {
		_cleanup_buffer_ struct buffer bytes = {};

		at += opening.size;
		if (base64_decode(&bytes, at, strcspn(at, "\n")) &&
		    bytes.size == KEY_ID_SIZE + NOTE_SIGNATURE_SIZE &&
		    !memcmp(bytes.data, id.bytes, KEY_ID_SIZE))
			return signature_holds(key, note, size, bytes.data + KEY_ID_SIZE);
	}
	return false;
}

void note_add_signature(struct buffer *text, const struct note_key *key,
                        const uint8_t signature[NOTE_SIGNATURE_SIZE])
{
	uint8_t bytes[KEY_ID_SIZE + NOTE_SIGNATURE_SIZE];
	const struct hash id = key_hash(key);

	memcpy(bytes, id.bytes, KEY_ID_SIZE);
	memcpy(bytes + KEY_ID_SIZE, signature, NOTE_SIGNATURE_SIZE);
	buffer_printf(text, "\n" SIGNATURE_MARK "%s ", key->name);
	base64_encode(text, bytes, sizeof(bytes));
	buffer_printf(text, "\n");
}
