/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "agent/kata/audit.h"
#include "agent/kata/init_data.h"
#include "agent/kata/vsock.h"
#include "agent/pod/annotations.h"
#include "base/cleanup.h"

/* Any text comes back from its annotation, and none that passes lacks a policy. */
static inline void init_data_check_invariants(const char *data, size_t size, const char *word)
{
	_cleanup_buffer_ struct buffer text = {}, packed = {}, again = {}, stranger = {};
	struct init_data_digest digest;
	struct error err;

	buffer_append(&text, data, size);
	init_data_pack(&text, &packed);
	if (init_data_unpack(packed.data, &again, &err) < 0 || again.size != size ||
	    memcmp(again.data, text.data, size) != 0)
		abort();
	init_data_unpack(word, &stranger, &err);
	if (!init_data_digest("i", &text, ATTEST__PLATFORM__PLATFORM_TDX, &digest, &err) &&
	    strlen(digest.hex) != 2 * digest.size)
		abort();
	if (!init_data_check("i", &text, &err) && !memmem(data, size, "data", 4) &&
	    !memchr(data, '\\', size))
		abort();
}

/* Each finding names a line that the text has. Returns them, or NULL if it is no TOML. */
static inline json_t *kata_check(const char *data, size_t size)
{
	_cleanup_(kata_settings_free) struct kata_settings settings = {};
	_cleanup_free_ char *word = strndup(data, size);
	struct buffer text = {};
	struct guest_address address;
	struct kata_version version;
	json_int_t lines = 1;
	struct error err = {};
	json_t *findings;

	if (guest_address_parse(word, &address) &&
	    (!address.context == (*address.hybrid.sun_path != '/') ||
	     address.hybrid.sun_path[sizeof(address.hybrid.sun_path) - 1]))
		abort();
	if (kata_version_parse(word, &version) && version.number > 999999999)
		abort();
	if (annotation_check(word, (struct permitted_annotations){}, &err) < 0 &&
	    strpbrk(err.message, "\033\n"))
		abort();
	init_data_check_invariants(data, size, word);
	buffer_append(&text, data, size);
	if (kata_settings_add(&settings, "/k.toml", &text, &err) < 0)
		return NULL;
	findings = json_array();
	kata_check_settings(&settings, findings);
	if (kata_claims_confidential(&settings))
		kata_check_confidential(&settings, ATTEST__PLATFORM__PLATFORM_UNSPECIFIED, NULL,
		                        findings);
	for (size_t i = 0; i < size; i++)
		lines += data[i] == '\n';
	for (size_t i = 0; i < json_array_size(findings); i++) {
		json_int_t line =
			json_integer_value(json_object_get(json_array_get(findings, i), "line"));

		if (line < 1 || line > lines)
			abort();
	}
	return findings;
}
