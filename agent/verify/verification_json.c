/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/segment.h"
#include "agent/verify/verify.h"
#include "base/json_text.h"

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

static void set_if_any(json_t *object, const char *key, uint64_t number)
{
	if (number)
		set_number(object, key, number);
}

json_t *verification_to_json(const struct verification *result, const struct verify_basis *basis)
{
	json_t *object = json_pack("{sb ss ss}", "ok", result->ok, "status", result->status, "head",
	                           hash_hex(&result->head.hash).text);

	set_number(object, "records", result->head.sequence);
	if (basis->trust.count) {
		json_object_set_new(object, "key",
		                    json_string(basis->key_is_local ? "local" : "given"));
		set_number(object, "signed_records", result->signed_records);
		set_number(object, "unsigned_events", result->unsigned_events);
	}
	set_if_any(object, "expired_records", result->first_record - 1);
	set_if_any(object, "expired_checkpoints", result->expired_checkpoints);
	set_if_any(object, "erased_records", result->erased_records);
	set_if_any(object, "torn_bytes", result->torn_size);
	set_if_any(object, "head_found_at", result->head_found_at);
	set_if_any(object, "first_bad_record", result->bad_record);
	set_if_any(object, "bad_up_to", result->bad_up_to);
	if (result->bad_segment) {
		json_object_set_new(object, "segment",
		                    json_string(segment_name(result->bad_segment).text));
		set_number(object, "offset", result->bad_offset);
	}
	if (!result->ok)
		json_object_set_new(object, "error", json_shown(result->problem.message));
	return object;
}
