/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/value.h"

#include <ctype.h>
#include <jansson.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "agent/redact/redact.h"
#include "agent/ssh/key.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/openssl.h"
#include "base/text.h"
#include "evidence/event_time.h"

#define SECONDS_MAX 9e9 /* twice this still fits in 64 bits as nanoseconds */

/* In seconds from now: Vault's and OAuth's. Vault says 0 where there is no lease. */
static const char *const lifetimes[] = { "lease_duration", "auth.lease_duration", "data.ttl",
	                                 "expires_in" };
/* As a date or since the epoch: GitHub's, Azure's, AWS's and Kubernetes's. */
static const char *const deadlines[] = { "expires_at", "expires_on", "Expiration",
	                                 "status.expirationTimestamp" };

/* A key may hold dots itself, so all that is left of the path is tried first. */
static const json_t *member_at(const json_t *json, const char *path)
{
	for (;;) {
		size_t length = strcspn(path, ".");

		if (!path[length] || json_object_get(json, path))
			return json_object_get(json, path);
		json = json_object_getn(json, path, length);
		path += length + 1;
	}
}

/* 0 unless it is a positive number, bare or in a string. */
static uint64_t nanoseconds_of(const json_t *json)
{
	const char *text = json_string_value(json);
	double seconds = json_number_value(json);

	if (text && !text[strspn(text, "0123456789")])
		seconds = strtod(text, NULL);
	return seconds > 0 ? (uint64_t)(MIN(seconds, SECONDS_MAX) * NS_PER_SECOND) : 0;
}

static int read_expiry(const json_t *json, uint64_t now_ns, uint64_t *out, struct error *err)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(lifetimes); i++) {
		uint64_t left = nanoseconds_of(member_at(json, lifetimes[i]));

		if (left)
			first = MIN(first, now_ns + left);
	}
	for (size_t i = 0; i < ARRAY_SIZE(deadlines); i++) {
		const json_t *member = member_at(json, deadlines[i]);
		const char *text = json_string_value(member);
		uint64_t end = nanoseconds_of(member);

		if (!end && text && *text && event_time_parse(text, now_ns, &end) < 0)
			return error_set(err, EINVAL, "its '%s' is not a time", deadlines[i]);
		if (end)
			first = MIN(first, end);
	}
	if (first <= now_ns)
		return error_set(err, EKEYEXPIRED, "it has expired already");
	*out = first == UINT64_MAX ? 0 : first;
	return 0;
}

static int check_roots(const struct buffer *text, struct error *err)
{
	_cleanup_(BIO_freep) BIO *input = BIO_new_mem_buf(text->data, (int)text->size);
	size_t count = 0;
	unsigned long fault;

	for (X509 *root; (root = PEM_read_bio_X509_AUX(input, NULL, NULL, "")); count++)
		X509_free(root);
	fault = ERR_peek_last_error();
	ERR_clear_error();
	if (ERR_GET_REASON(fault) != PEM_R_NO_START_LINE)
		return error_set(err, EINVAL, "its certificate number %zu is damaged", count + 1);
	return count ? 0 : error_set(err, EINVAL, "it holds no certificate in PEM");
}

static int check_header_value(const struct buffer *text, struct error *err)
{
	for (size_t i = 0; i < text->size; i++) {
		unsigned char byte = text->data[i];

		if (byte == '\n')
			return error_set(err, EINVAL,
			                 "it has several lines, and a header takes one; for JSON, "
			                 "the operator names a 'field'");
		if (byte < ' ' || byte > '~')
			return error_set(
				err, EINVAL,
				"its byte %zu is not printable ASCII, so it cannot go in a "
				"header",
				i + 1);
	}
	return 0;
}

static int check_ssh_key(const struct buffer *text, struct error *err)
{
	_cleanup_ssh_key_ struct ssh_key key = {};

	return ssh_key_read_private(text->data, text->size, &key, err);
}

static int clean(const char *input, size_t size, enum secret_form form, struct buffer *out,
                 struct error *err)
{
	static const size_t limits[] = { [SECRET_FOR_HEADER] = SECRET_HEADER_MAX,
		                         [SECRET_TEXT] = SECRET_TEXT_MAX,
		                         [SECRET_SSH_KEY] = SECRET_TEXT_MAX,
		                         [SECRET_ROOTS] = SECRET_INPUT_MAX };
	const char *at = input + text_mark_size(input, size), *end = input + size;

	if (memchr(input, '\0', size))
		return error_set(err, EINVAL, "it is binary or UTF-16; save it as plain text");
	while (at < end && isspace((unsigned char)*at))
		at++;
	while (at < end && isspace((unsigned char)end[-1]))
		end--;
	if (at == end)
		return error_set(err, ENODATA, "it is empty");
	for (; at < end; at++)
		if (*at != '\r' || at[1] != '\n')
			buffer_append(out, at, 1);
	if (form != SECRET_FOR_HEADER)
		buffer_append(out, "\n", 1);
	if (out->size > limits[form])
		return error_set(err, EFBIG, "it is longer than %zu KiB", limits[form] >> 10);
	if (form == SECRET_ROOTS)
		return check_roots(out, err);
	if (form == SECRET_SSH_KEY)
		return check_ssh_key(out, err);
	if (out->size < REDACT_VALUE_MIN)
		return error_set(
			err, EINVAL,
			"it has under %d characters, too few to be kept out of replies and "
			"the log",
			REDACT_VALUE_MIN);
	return form == SECRET_FOR_HEADER ? check_header_value(out, err) : 0;
}

int secret_value_parse(const char *input, size_t size, const char *field, enum secret_form form,
                       uint64_t now_ns, struct secret_value *out, struct error *err)
{
	size_t mark = text_mark_size(input, size);
	json_auto_t *json = NULL;
	const json_t *member;
	json_error_t fault;

	if (form == SECRET_BYTES) {
		buffer_append(&out->text, input, size);
		return 0;
	}
	if (!*field)
		return clean(input, size, form, &out->text, err);
	json = json_loadb(input + mark, size - mark, JSON_REJECT_DUPLICATES, &fault);
	if (!json)
		return error_set(err, EINVAL, "it is not JSON, from line %d and column %d on",
		                 fault.line, fault.column);
	member = member_at(json, field);
	if (!json_is_string(member))
		return error_set(err, ENOENT, "its JSON has no string at '%.80s'", field);
	return read_expiry(json, now_ns, &out->expires_ns, err)
	               ?: clean(json_string_value(member), json_string_length(member), form,
	                        &out->text, err);
}
