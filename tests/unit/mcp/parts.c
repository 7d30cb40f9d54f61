/* SPDX-License-Identifier: Apache-2.0 */
/* The gateway's pure parts. tests/system/test_json_schema.py compares the validator with another.
 */
#include "agent/broker/mcp/receipts.h"
#include "tests/fuzz/tools_invariants.h"
#include "tests/unit/policy/sample.h"

static json_t *parsed(const char *text)
{
	struct error err;
	json_t *value = json_read(text, strlen(text), &err);

	cr_assert(value, "%s: %s", text, err.message);
	return value;
}

static json_t *repeated(char letter, size_t count, const char *tail)
{
	_cleanup_buffer_ struct buffer text = {};

	memset(buffer_extend(&text, count), letter, count);
	buffer_printf(&text, "%s", tail);
	return json_string(text.data);
}

Test(mcp, invariants_hold_for_seeded_input)
{
	for (uint64_t seed = 1; seed <= 3000; seed++) {
		uint64_t state = seed;
		uint8_t data[80];
		const char *fault;

		for (size_t i = 0; i < sizeof(data); i++)
			data[i] = sample_random(&state, 256);
		fault = tools_fault(data, sample_random(&state, sizeof(data)));
		cr_assert_null(fault, "seed %lu: %s", seed, fault);
	}
}

Test(mcp, canonical_json_has_one_spelling)
{
	static const char *const cases[][2] = {
		{ "[1.0, -0.0, 1e21, 1E20, 0.000001, 1e-7, 4.50, 5e-324, 0.30000000000000004]",
		  "[1,0,1e+21,100000000000000000000,0.000001,1e-7,4.5,5e-324,0."
		  "30000000000000004]" },
		{ "\"\\u00e9\\/\\u000a\\u001F\\u0000\"", "\"é/\\n\\u001f\\u0000\"" },
		{ "{\"\\ufb33\": 1, \"\\ud83d\\ude00\": 2, \"b\": {\"b\": 1, \"B\": 2}, \"\": 3}",
		  "{\"\":3,\"b\":{\"B\":2,\"b\":1},\"\U0001F600\":2,\"\uFB33\":1}" },
		{ "[7, 18446744073709551616]", "[7,18446744073709552000]" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_auto_t *value = parsed(cases[i][0]);
		_cleanup_buffer_ struct buffer text = {};

		json_write_canonical(&text, value);
		cr_expect_str_eq(text.data, cases[i][1]);
	}
}

Test(mcp, what_cannot_be_checked_never_fits)
{
	static const struct {
		const char *schema, *value; /* without a value, a million letters and one more */
		int verdict;
	} cases[] = {
		{ "{\"not\": {\"$ref\": \"#\"}}", "1", -E2BIG },
		{ "{\"anyOf\": [{\"$ref\": \"#\"}, {\"$ref\": \"#\"}, true]}", "1", -E2BIG },
		{ "{\"not\": {\"pattern\": \"^(a|a)+$\"}}",
		  "\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\"", -E2BIG },
		{ "{\"not\": {\"pattern\": \"a*[bc]\"}}", NULL, -E2BIG },
		{ "{\"pattern\": \"^a+!$\"}", NULL, 0 },
		{ "{\"pattern\": \"^a$\"}", "\"a\\n\"", -EINVAL },
		{ "{\"not\": {\"required\": [\"force\"]}}", "{\"Force\": true}", -EINVAL },
		{ "{\"properties\": {\"task\": false}}", "{\"ta\\u017f\\u212a\": 1}", -EINVAL },
		{ "{\"multipleOf\": 0.01}", "19.99", 0 },
		{ "{\"multipleOf\": 0.01}", "19.991", -EINVAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_auto_t *schema = parsed(cases[i].schema);
		json_auto_t *value =
			cases[i].value ? parsed(cases[i].value) : repeated('a', 1000000, "!");

		cr_expect_eq(schema_validate(schema, value, NULL), cases[i].verdict, "%s",
		             cases[i].schema);
	}
}

Test(mcp, a_search_that_gives_up_hides_the_rest_and_media_stay_whole)
{
	json_auto_t *result = parsed("{\"content\": [{\"type\": \"image\", \"data\": \"aab\"}]}");
	Terms__ToolServer server = TERMS__TOOL_SERVER__INIT;

	server.redact = (char *[]){ "a*[bc]" };
	server.n_redact = 1;
	json_object_set_new(result, "text", repeated('a', 1000000, " b"));
	json_object_set_new(result, "nextCursor", json_string("aab"));
	cr_expect(veil_object(&(struct veil){ &server, NULL, masks_nothing }, result));
	cr_expect(json_is_word(json_object_get(result, "text"), "[redacted]"));
	cr_expect(json_is_word(json_object_get(result, "nextCursor"), "aab"));
	cr_expect(json_is_word(
		json_object_get(json_array_get(json_object_get(result, "content"), 0), "data"),
		"aab"));
}

Test(mcp, events_are_read_as_a_browser_reads_them)
{
	static const char text[] = "\xef\xbb\xbf"
				   "data: a\r\ndata:  b\r\n\r\n: ping\n\nid: 1\ndata:\n\n"
				   "event: other\ndata: c\n\nevent:message\rdata:d\r\rdata: cut";
	_cleanup_(event_stream_free) struct event_stream stream = {};
	_cleanup_buffer_ struct buffer events = {};

	read_events(text, strlen(text), 1, &events);
	cr_expect_str_eq(events.data, "a\n b\rd\r");
	cr_expect_not(
		event_stream_feed(&stream, "data:abc\ndata:abc\n", 18, 10, collect_event, NULL));
}

Test(mcp, old_results_make_room_and_no_key_is_forgotten)
{
	static struct receipts receipts;
	json_auto_t *large = repeated('a', RECEIPT_BYTES_MAX / 2, "");
	struct json_hash key = {};

	for (unsigned int i = 0; i < RECEIPTS_MAX; i++) {
		snprintf(key.text, sizeof(key.text), "%u", i);
		receipts_settle(&receipts, receipts_open(&receipts, &key, &key),
		                i < 2 ? large : NULL);
	}
	cr_expect_null(receipts_open(&receipts, &key, &key));
	cr_expect_eq(receipts_find(&receipts, &(struct json_hash){ "0" })->response.size, 0);
	cr_expect_eq(receipts_find(&receipts, &(struct json_hash){ "1" })->response.size,
	             receipts.bytes);
	receipts_drop(&receipts, receipts_find(&receipts, &(struct json_hash){ "1" }));
	cr_expect(!receipts.bytes && receipts_find(&receipts, &key));
	cr_expect(receipts_open(&receipts, &key, &key));
}
