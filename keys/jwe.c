/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/jwe.h"

#include <endian.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>
#include <string.h>

#include "base/openssl.h"
#include "evidence/base64.h"

#define CONTENT_CIPHER "A256GCM"
#define KEY_SIZE 32
#define WRAPPED_SIZE (KEY_SIZE + 8)
#define IV_SIZE 12
#define TAG_SIZE 16
#define RSA_SIZE_MAX (JWK_RSA_BITS_MAX / 8)

struct key_bytes {
	uint8_t bytes[RSA_SIZE_MAX]; /* room for whatever comes out of a padding */
	size_t size;
};

static void key_bytes_wipe(struct key_bytes *key)
{
	explicit_bzero(key, sizeof(*key));
}

static void put_number(struct key_bytes *out, uint32_t number)
{
	memcpy(out->bytes + out->size, &(uint32_t){ htobe32(number) }, sizeof(number));
	out->size += sizeof(number);
}

/* One round of the Concat KDF, with no word on the parties: RFC 7518, section 4.6.2. */
static bool agree(EVP_PKEY *own, EVP_PKEY *other, struct key_bytes *out)
{
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(own, NULL);
	_cleanup_(key_bytes_wipe) struct key_bytes input = {};
	size_t shared = sizeof(input.bytes) / 2;

	put_number(&input, 1);
	if (EVP_PKEY_derive_init(context) != 1 || EVP_PKEY_derive_set_peer(context, other) != 1 ||
	    EVP_PKEY_derive(context, input.bytes + input.size, &shared) != 1)
		return false;
	input.size += shared;
	put_number(&input, strlen(JWK_ECDH));
	input.size = (uint8_t *)stpcpy((char *)input.bytes + input.size, JWK_ECDH) - input.bytes;
	put_number(&input, 0);
	put_number(&input, 0);
	put_number(&input, KEY_SIZE * 8);
	return EVP_Q_digest(NULL, "SHA256", NULL, input.bytes, input.size, out->bytes, &out->size);
}

static bool key_wrap(EVP_PKEY *own, EVP_PKEY *other, bool wraps, const void *in,
                     struct key_bytes *out)
{
	_cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	_cleanup_(key_bytes_wipe) struct key_bytes key = {};
	int size = 0;

	out->size = wraps ? WRAPPED_SIZE : KEY_SIZE;
	return context && agree(own, other, &key) &&
	       EVP_CipherInit_ex(context, EVP_aes_256_wrap(), NULL, key.bytes, NULL, wraps) == 1 &&
	       EVP_CipherUpdate(context, out->bytes, &size, in, wraps ? KEY_SIZE : WRAPPED_SIZE) ==
	               1 &&
	       (size_t)size == out->size;
}

static bool rsa_oaep(EVP_PKEY *key, bool wraps, const void *in, size_t size, struct key_bytes *out)
{
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);

	out->size = sizeof(out->bytes);
	return (wraps ? EVP_PKEY_encrypt_init : EVP_PKEY_decrypt_init)(context) == 1 &&
	       EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) == 1 &&
	       EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha256()) == 1 &&
	       EVP_PKEY_CTX_set_rsa_mgf1_md(context, EVP_sha256()) == 1 &&
	       (wraps ? EVP_PKEY_encrypt : EVP_PKEY_decrypt)(context, out->bytes, &out->size, in,
	                                                     size) == 1;
}

struct content {
	const struct key_bytes *key;
	const char *header; /* as it travels */
	const void *iv;
	void *tag;
};

static bool aes_gcm(struct content content, bool encrypts, const void *in, size_t size, void *out)
{
	_cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	uint8_t nothing[1];
	int length;

	return context && content.key->size == KEY_SIZE &&
	       EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, content.key->bytes, content.iv,
	                         encrypts) == 1 &&
	       EVP_CipherUpdate(context, NULL, &length, (const uint8_t *)content.header,
	                        (int)strlen(content.header)) == 1 &&
	       (!size || EVP_CipherUpdate(context, out, &length, in, (int)size) == 1) &&
	       (encrypts ||
	        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, content.tag) == 1) &&
	       EVP_CipherFinal_ex(context, nothing, &length) == 1 &&
	       (!encrypts ||
	        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, content.tag) == 1);
}

static bool wrap_for(EVP_PKEY *recipient, const struct key_bytes *key, json_t *header,
                     struct key_bytes *out)
{
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = NULL;
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *ephemeral = NULL;

	if (EVP_PKEY_is_a(recipient, "RSA"))
		return rsa_oaep(recipient, true, key->bytes, key->size, out);
	context = EVP_PKEY_CTX_new(recipient, NULL);
	return EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_keygen(context, &ephemeral) == 1 &&
	       json_object_set_new(header, "epk", jwk_write(ephemeral)) == 0 &&
	       key_wrap(ephemeral, recipient, true, key->bytes, out);
}

json_t *jwe_encrypt(EVP_PKEY *recipient, const void *secret, size_t size)
{
	json_auto_t *header =
		json_pack("{ss ss}", "alg", jwk_algorithm(recipient), "enc", CONTENT_CIPHER);
	_cleanup_(key_bytes_wipe) struct key_bytes key = { .size = KEY_SIZE };
	_cleanup_buffer_ struct buffer encoded = {}, sealed = {};
	_cleanup_free_ char *text = NULL;
	uint8_t iv[IV_SIZE], tag[TAG_SIZE];
	struct key_bytes wrapped;

	if (RAND_priv_bytes(key.bytes, KEY_SIZE) != 1 || RAND_bytes(iv, IV_SIZE) != 1 ||
	    !wrap_for(recipient, &key, header, &wrapped))
		return NULL;
	/* Trustee's client authenticates the header as it would write it, which is like this. */
	text = member_canonical(header);
	base64url_encode(&encoded, text, strlen(text));
	if (!aes_gcm((struct content){ &key, encoded.data, iv, tag }, true, secret, size,
	             buffer_extend(&sealed, size)))
		return NULL;
	return json_pack("{ss so so so so}", "protected", encoded.data, "encrypted_key",
	                 member_of_base64url(wrapped.bytes, wrapped.size), "iv",
	                 member_of_base64url(iv, IV_SIZE), "ciphertext",
	                 member_of_base64url(sealed.data, size), "tag",
	                 member_of_base64url(tag, TAG_SIZE));
}

static bool unwrap_with(EVP_PKEY *key, const json_t *header, const struct buffer *wrapped,
                        struct key_bytes *out)
{
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *ephemeral = NULL;

	if (EVP_PKEY_is_a(key, "RSA"))
		return rsa_oaep(key, false, wrapped->data, wrapped->size, out);
	ephemeral = jwk_read(json_object_get(header, "epk"), NULL);
	return ephemeral && wrapped->size == WRAPPED_SIZE &&
	       key_wrap(key, ephemeral, false, wrapped->data, out);
}

int jwe_decrypt(EVP_PKEY *key, const json_t *jwe, struct guarded *secret, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {}, wrapped = {}, iv = {}, sealed = {}, tag = {};
	_cleanup_(key_bytes_wipe) struct key_bytes content_key = {};
	json_auto_t *header = NULL;

	if (!member_read_base64url(json_object_get(jwe, "protected"), &text) ||
	    !member_read_base64url(json_object_get(jwe, "encrypted_key"), &wrapped) ||
	    !member_read_base64url(json_object_get(jwe, "ciphertext"), &sealed) ||
	    !member_read_base64url(json_object_get(jwe, "iv"), &iv) || iv.size != IV_SIZE ||
	    !member_read_base64url(json_object_get(jwe, "tag"), &tag) || tag.size != TAG_SIZE)
		return error_set(err, EBADMSG, "it is not a flattened JWE");
	header = member_parse_object(text.data, text.size, NULL);
	if (strcmp(json_member_text(header, "alg"), jwk_algorithm(key)) != 0 ||
	    strcmp(json_member_text(header, "enc"), CONTENT_CIPHER) != 0 ||
	    json_object_get(header, "crit") || json_object_get(header, "zip"))
		return error_set(err, EBADMSG, "it is not encrypted with plain %s and %s",
		                 jwk_algorithm(key), CONTENT_CIPHER);
	*secret = guarded_alloc(sealed.size);
	if (unwrap_with(key, header, &wrapped, &content_key) &&
	    aes_gcm((struct content){ &content_key, json_member_text(jwe, "protected"), iv.data,
	                              tag.data },
	            false, sealed.data, sealed.size, secret->data))
		return 0;
	guarded_free(secret);
	return error_set(err, EBADMSG, "it was changed, or is encrypted to another key");
}
