/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ssh/key.h"

#include <ctype.h>
#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/sha.h>

#include "base/alloc.h"

#define ED25519_SIZE 32
#define RSA_BITS_MIN 2048
#define NUMBER_BYTES_MAX (16384 / 8 + 1)
#define FILE_BEGIN "-----BEGIN OPENSSH PRIVATE KEY-----"
#define FILE_MAGIC "openssh-key-v1"

static const struct ssh_key_type types[] = {
	{ "ssh-ed25519", "ED25519", NULL, NULL, NULL },
	{ "ecdsa-sha2-nistp256", "EC", "SHA256", "nistp256", "P-256" },
	{ "ecdsa-sha2-nistp384", "EC", "SHA384", "nistp384", "P-384" },
	{ "ecdsa-sha2-nistp521", "EC", "SHA512", "nistp521", "P-521" },
	{ "ssh-rsa", "RSA", NULL, NULL, NULL },
};

/* A builder borrows its numbers until the key is made. */
struct key_parts {
	struct reader *from;
	OSSL_PARAM_BLD *builder;
	BIGNUM *numbers[3];
	size_t count;
};

static void key_parts_free(struct key_parts *parts)
{
	OSSL_PARAM_BLD_free(parts->builder);
	while (parts->count)
		BN_clear_free(parts->numbers[--parts->count]);
}

static bool take_number(struct key_parts *parts, const char *name)
{
	struct reader bytes = ssh_string(parts->from);
	BIGNUM *number;

	if (!bytes.left || bytes.left > NUMBER_BYTES_MAX || *bytes.next & 0x80)
		return false;
	number = parts->numbers[parts->count++] = BN_secure_new();
	return number && BN_bin2bn(bytes.next, (int)bytes.left, number) &&
	       OSSL_PARAM_BLD_push_BN(parts->builder, name, number);
}

static bool take_bytes(struct key_parts *parts, const char *name, size_t most)
{
	struct reader bytes = ssh_string(parts->from);

	return bytes.left && OSSL_PARAM_BLD_push_octet_string(parts->builder, name, bytes.next,
	                                                      MIN(bytes.left, most));
}

static bool take_parts(struct key_parts *parts, const struct ssh_key_type *type, bool private)
{
	if (type->curve)
		return ssh_is(ssh_string(parts->from), type->curve) &&
		       OSSL_PARAM_BLD_push_utf8_string(parts->builder, OSSL_PKEY_PARAM_GROUP_NAME,
		                                       type->group, 0) &&
		       take_bytes(parts, OSSL_PKEY_PARAM_PUB_KEY, SIZE_MAX) &&
		       (!private || take_number(parts, OSSL_PKEY_PARAM_PRIV_KEY));
	/* An Ed25519 file has the seed, and then the public key once more. */
	if (strcmp(type->algorithm, "RSA") != 0)
		return take_bytes(parts, OSSL_PKEY_PARAM_PUB_KEY, SIZE_MAX) &&
		       (!private || take_bytes(parts, OSSL_PKEY_PARAM_PRIV_KEY, ED25519_SIZE));
	if (!private)
		return take_number(parts, OSSL_PKEY_PARAM_RSA_E) &&
		       take_number(parts, OSSL_PKEY_PARAM_RSA_N);
	return take_number(parts, OSSL_PKEY_PARAM_RSA_N) &&
	       take_number(parts, OSSL_PKEY_PARAM_RSA_E) &&
	       take_number(parts, OSSL_PKEY_PARAM_RSA_D);
}

static int read_key(struct reader *from, bool private, struct ssh_key *out)
{
	_cleanup_(key_parts_free) struct key_parts parts = { from, OSSL_PARAM_BLD_new(), {}, 0 };
	struct reader name = ssh_string(from);
	EVP_PKEY_CTX *maker;
	OSSL_PARAM *params;
	bool made;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (ssh_is(name, types[i].name))
			out->type = &types[i];
	if (!out->type)
		return -EOPNOTSUPP;
	if (!parts.builder || !take_parts(&parts, out->type, private))
		return -EBADMSG;
	params = OSSL_PARAM_BLD_to_param(parts.builder);
	maker = EVP_PKEY_CTX_new_from_name(NULL, out->type->algorithm, NULL);
	made = params && maker && EVP_PKEY_fromdata_init(maker) > 0 &&
	       EVP_PKEY_fromdata(maker, &out->key, private ? EVP_PKEY_KEYPAIR : EVP_PKEY_PUBLIC_KEY,
	                         params) > 0;
	EVP_PKEY_CTX_free(maker);
	OSSL_PARAM_free(params);
	if (!made)
		return -EBADMSG;
	return EVP_PKEY_is_a(out->key, "RSA") && EVP_PKEY_get_bits(out->key) < RSA_BITS_MIN
	               ? -EOPNOTSUPP
	               : 0;
}

int ssh_key_read_public(struct reader blob, struct ssh_key *out)
{
	struct reader rest = blob;
	int r = read_key(&rest, false, out);

	if (r < 0 || !ssh_read_whole(&rest))
		return r ?: -EBADMSG;
	buffer_append(&out->blob, blob.next, blob.left);
	return 0;
}

/* What lies between the two lines of dashes, with any white space. */
static bool decode_armour(const char *text, size_t size, struct buffer *out)
{
	const char *at = memmem(text, size, FILE_BEGIN, strlen(FILE_BEGIN));
	_cleanup_(buffer_wipe) struct buffer digits = {};
	size_t count = 0;

	if (!at)
		return false;
	buffer_extend(&digits, size);
	for (at += strlen(FILE_BEGIN); at < text + size && *at != '-'; at++)
		if (!isspace((unsigned char)*at))
			digits.data[count++] = *at;
	return count % 4 == 0 && EVP_DecodeBlock(buffer_extend(out, count / 4 * 3),
	                                         (uint8_t *)digits.data, (int)count) > 0;
}

int ssh_key_read_private(const char *text, size_t size, struct ssh_key *out, struct error *err)
{
	_cleanup_(buffer_wipe) struct buffer bytes = {};
	_cleanup_ssh_key_ struct ssh_key public = {};
	struct reader file, cipher, blob, inner;
	const uint8_t *magic;
	uint32_t count;
	int r;

	if (size > INT_MAX || !decode_armour(text, size, &bytes))
		return error_set(err, EBADMSG,
		                 "this is no private key in OpenSSH's format; "
		                 "`ssh-keygen -p -N '' -f FILE` converts other formats");
	file = reader_of(bytes.data, bytes.size);
	magic = reader_bytes(&file, sizeof(FILE_MAGIC));
	cipher = ssh_string(&file);
	ssh_string(&file); /* how a passphrase becomes a key, and with what options */
	ssh_string(&file);
	count = reader_number(&file, 4);
	blob = ssh_string(&file);
	inner = ssh_string(&file);
	if (file.failed || memcmp(magic, FILE_MAGIC, sizeof(FILE_MAGIC)) != 0 || count != 1)
		return error_set(err, EBADMSG, "the private key is damaged");
	if (!ssh_is(cipher, "none"))
		return error_set(err, EKEYREJECTED, "the private key has a passphrase");
	reader_bytes(&inner, 8); /* these tell whether a passphrase was right */
	r = ssh_key_read_public(blob, &public) ?: read_key(&inner, true, out);
	if (r == -EOPNOTSUPP)
		return error_set(err, r,
		                 "the key must be Ed25519, ECDSA, or RSA of %d bits or more",
		                 RSA_BITS_MIN);
	if (r < 0 || EVP_PKEY_eq(public.key, out->key) != 1)
		return error_set(err, EBADMSG, "the private key is damaged");
	buffer_append(&out->blob, blob.next, blob.left);
	return 0;
}

void ssh_key_free(struct ssh_key *key)
{
	EVP_PKEY_free(key->key);
	buffer_free(&key->blob);
	*key = (struct ssh_key){};
}

char *ssh_fingerprint(struct reader blob)
{
	uint8_t digest[SHA256_DIGEST_LENGTH], text[2 * SHA256_DIGEST_LENGTH];

	EVP_EncodeBlock(text, SHA256(blob.next, blob.left, digest), sizeof(digest));
	return xasprintf("SHA256:%.*s", (int)strcspn((char *)text, "="), text);
}
