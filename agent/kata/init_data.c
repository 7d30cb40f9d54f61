/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kata/init_data.h"

#include <openssl/evp.h>
#include <string.h>
#include <zlib.h>

#include "agent/cni/toml.h"
#include "base/text.h"
#include "evidence/base64.h"

#define GZIP_WINDOW (16 + MAX_WBITS)
#define CHUNK (64u << 10)
#define BLANKS " \t"

int init_data_unpack(const char *annotation, struct buffer *out, struct error *err)
{
	_cleanup_buffer_ struct buffer packed = {};
	z_stream stream = {};
	int r = Z_OK;

	if (!base64_decode(&packed, annotation, strlen(annotation)))
		return error_set(err, EINVAL, "it is not base64");
	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		abort();
	stream.next_in = (Bytef *)packed.data;
	stream.avail_in = packed.size;
	while (r == Z_OK && out->size <= INIT_DATA_MAX) {
		stream.next_out = buffer_extend(out, CHUNK);
		stream.avail_out = CHUNK;
		r = inflate(&stream, Z_NO_FLUSH);
		buffer_truncate(out, out->size - stream.avail_out);
	}
	inflateEnd(&stream);
	if (out->size > INIT_DATA_MAX)
		return error_set(err, EFBIG, "it unpacks to more than %u MiB", INIT_DATA_MAX >> 20);
	/* Kata's Go runtime would go on to a second member, and its Rust one would not. */
	if (r != Z_STREAM_END || stream.avail_in)
		return error_set(err, EINVAL, "it is not one whole gzip stream");
	return 0;
}

void init_data_pack(const struct buffer *text, struct buffer *out)
{
	_cleanup_buffer_ struct buffer packed = {};
	z_stream stream = { .next_in = (Bytef *)text->data, .avail_in = text->size };

	if (deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
	                 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	stream.avail_out = deflateBound(&stream, text->size);
	stream.next_out = buffer_extend(&packed, stream.avail_out);
	if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
		abort();
	base64_encode(out, packed.data, stream.total_out);
	deflateEnd(&stream);
}

/* The string at [table] key, or at a top-level key if `table` is NULL. "" if there is none. */
static const char *find_text(const struct toml *toml, const char *table, const char *key)
{
	for (size_t i = 0; i < toml->count; i++) {
		const struct toml_item *item = &toml->items[i];

		if (item->values.count && item->path.count == (table ? 2 : 1) &&
		    !strcmp(item->path.items[0], table ?: key) &&
		    !strcmp(item->path.items[item->path.count - 1], key))
			return item->values.items[0];
	}
	return "";
}

static const EVP_MD *find_algorithm(const char *name)
{
	if (!strcmp(name, "sha256"))
		return EVP_sha256();
	if (!strcmp(name, "sha384"))
		return EVP_sha384();
	return !strcmp(name, "sha512") ? EVP_sha512() : NULL;
}

int init_data_digest(const char *name, const struct buffer *text, Attest__Platform platform,
                     struct init_data_digest *out, struct error *err)
{
	bool snp = platform == ATTEST__PLATFORM__PLATFORM_SNP;
	_cleanup_(toml_free) struct toml toml = {};
	uint8_t whole[EVP_MAX_MD_SIZE] = {};
	const EVP_MD *algorithm;
	int r = toml_parse(name, text, &toml, err);

	if (r < 0)
		return r;
	algorithm = find_algorithm(find_text(&toml, NULL, "algorithm"));
	if (!algorithm)
		return error_set(err, EINVAL, "%s: `algorithm` must be sha256, sha384 or sha512",
		                 name);
	if (!EVP_Digest(text->data, text->size, whole, NULL, algorithm, NULL))
		abort();
	/* It is cut, or padded with zeros, to the size of the field. */
	out->field = snp ? "host_data" : "mrconfigid";
	out->size = snp ? 32 : 48;
	memcpy(out->bytes, whole, out->size);
	text_hex(out->hex, whole, out->size);
	return 0;
}

/* `default NAME := true` in Rego, or `"NAME": true` in the settings that genpolicy appends. */
static bool sets_true(const char *line, const char *name)
{
	line += strspn(line, BLANKS);
	if (text_starts_with(line, "default"))
		line += strlen("default");
	line += strspn(line, BLANKS "\"");
	if (!text_starts_with(line, name))
		return false;
	line += strlen(name);
	return text_starts_with(line + strspn(line, BLANKS "\":="), "true");
}

static int check_agent_policy(const char *name, const char *policy, struct error *err)
{
	static const char *const doors[][2] = {
		{ "ExecProcessRequest", "run any command in the pod" },
		{ "ReadStreamRequest", "read the containers' output" },
		{ "WriteStreamRequest", "write to the containers' input" },
		{ "SetPolicyRequest", "replace that policy" },
		{ "CreateContainerRequest", "add a container of its own" },
		{ "AllowRequestsFailingPolicy", "do all that the policy forbids" },
	};
	size_t number = 1;

	if (!*policy)
		return error_set(
			err, EPERM,
			"%s has no \"policy.rego\" under [data], so the guest would obey its "
			"host in all things; make one with Kata's genpolicy",
			name);
	for (const char *line = policy; *line; line += *line == '\n', number++) {
		for (size_t i = 0; i < ARRAY_SIZE(doors); i++)
			if (sets_true(line, doors[i][0]))
				return error_set(
					err, EPERM,
					"%s: line %zu of \"policy.rego\" allows %s, with which "
					"the host can %s",
					name, number, doors[i][0], doors[i][1]);
		line = strchrnul(line, '\n');
	}
	return 0;
}

/* A guest attests only when it wants something of the key broker. A pull comes before any start. */
static int check_pull(const char *name, const char *hub_settings, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_(toml_free) struct toml toml = {};

	buffer_printf(&text, "%s", hub_settings);
	if (toml_parse("cdh.toml", &text, &toml, err) < 0)
		return error_wrap(err, EINVAL, "%s", name);
	if (text_starts_with(find_text(&toml, "image", "image_security_policy_uri"), "kbs://") ||
	    text_starts_with(find_text(&toml, "image", "authenticated_registry_credentials_uri"),
	                     "kbs://"))
		return 0;
	return error_set(err, EPERM,
	                 "%s: the guest would start its containers before it is attested; in "
	                 "\"cdh.toml\", give [image] an image_security_policy_uri or an "
	                 "authenticated_registry_credentials_uri that starts with kbs://",
	                 name);
}

int init_data_check(const char *name, const struct buffer *text, struct error *err)
{
	_cleanup_(toml_free) struct toml toml = {};
	int r = toml_parse(name, text, &toml, err);

	r = r ?: check_agent_policy(name, find_text(&toml, "data", "policy.rego"), err);
	return r ?: check_pull(name, find_text(&toml, "data", "cdh.toml"), err);
}
