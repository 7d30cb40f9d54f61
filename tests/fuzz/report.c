/* SPDX-License-Identifier: Apache-2.0 */
/* Any events, each behind a byte that gives its size, must make valid JSON and an inert page. */
#include "agent/report/findings.h"
#include "agent/report/page.h"
#include "base/message.h"
#include "base/reader.h"

#define MARKUP "<>\"'"

/* As a tag and as the end of an attribute, so the fuzzer need not find a way to spell either. */
static void plant(char **text)
{
	*text = **text ? *text : MARKUP;
}

static void add_event(struct findings *findings, const uint8_t *data, size_t size, uint64_t number)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event =
		message_unpack(&corpoclaw__event__descriptor, data, size);
	const struct log_record record = { .fields.sequence = number };
	Corpoclaw__Event planted;

	if (!event)
		return;
	planted = *event;
	plant(&planted.sandbox);
	plant(&planted.task);
	planted.sandbox_sequence = planted.sandbox_sequence ?: number;
	findings_add(findings, &record, &planted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct log_filter scope = { .tenant = MARKUP };
	_cleanup_(findings_freep) struct findings *findings = findings_new(&scope);
	struct reader reader = reader_of(data, size);
	_cleanup_buffer_ struct buffer page = {};
	_cleanup_free_ char *json = NULL;
	json_auto_t *found = NULL;

	for (uint64_t number = 1; reader.left; number++) {
		size_t wanted = reader_number(&reader, 1), length = MIN(wanted, reader.left);

		add_event(findings, reader_bytes(&reader, length), length, number);
	}
	found = findings_conclude(findings, json_pack("{sb}", "ok", true));
	json = json_dumps(found, JSON_COMPACT);
	page_render(&page, found, NULL);
	if (!json || strstr(page.data, "<>") || strlen(page.data) != page.size)
		abort();
	return 0;
}
