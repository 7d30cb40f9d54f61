/* SPDX-License-Identifier: Apache-2.0 */
/* The input as a baseline, and as events. What is learned from any event has to be a baseline. */
#include <string.h>

#include "agent/detect/engine.h"
#include "agent/detect/event_lines.h"
#include "agent/detect/learn.h"

static const char rules[] =
	"version: 1\ndetect: {credential_sweep: {files: 1, within: 1ms},"
	" mass_deletion: {files: 1}, archive_upload: {bytes: 1},"
	" volume: {baseline: b, bytes: 1}, lineage: {baseline: b, launches: 1}}";

/* Random bytes seldom make JSON, so most inputs are put into a line or a file that is begun. */
#define EVENT "{\"time\":\"2026-01-01T00:00:00Z\",\"type\":"
static const char *const frames[][2] = {
	{ "", "" },
	{ "baseline: 1\nsent: {", "}" },
	{ "baseline: 1\nlaunches: [a > ", "]" },
	{ EVENT "\"exec\",\"path\":\"/usr/bin/tar\",\"argv\":[\"tar\",\"", "\"]}" },
	{ EVENT "\"exec\",\"path\":\"", "\"}" },
	{ EVENT "\"file\",\"reason\":\"credential\",\"path\":\"", "\"}" },
	{ EVENT "\"connection\",\"state\":\"closed\",\"bytes_sent\":9,\"target\":\"", "\"}" },
	{ EVENT "\"traffic\",\"bytes_sent\":", "}" },
};

static int read_file(void *context, const char *path, struct buffer *out)
{
	const struct buffer *baseline = context;

	if (strcmp(path, "b") != 0)
		buffer_append(out, rules, strlen(rules));
	else
		buffer_append(out, baseline->data, baseline->size);
	return 0;
}

static struct policy *compile(struct buffer *baseline)
{
	const struct policy_loader loader = { .read = read_file, .context = baseline };
	struct policy *policy = NULL;

	policy_compile(&loader, "p", NULL, &policy, NULL);
	return policy;
}

static void check(_unused_ void *context, _unused_ enum response response,
                  Corpoclaw__Detection *detection)
{
	if (!detection->explanation.len || !corpoclaw__detection__get_packed_size(detection))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *const *frame = frames[size % ARRAY_SIZE(frames)];
	_cleanup_buffer_ struct buffer text = {}, learned = {};
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_(learning_free) struct learning learning = {};
	_cleanup_(engine_freep) struct engine *engine = NULL;
	_cleanup_(lesson_free) struct lesson lesson = {};
	_cleanup_(arena_free) struct arena arena = {};
	Corpoclaw__Event *event;

	buffer_printf(&text, "%s", frame[0]);
	buffer_append(&text, data, size);
	buffer_printf(&text, "%s", frame[1]);
	policy_free(compile(&text));
	if (event_from_line(text.data, text.size, &arena, &event, NULL) < 0 || !event)
		return 0;
	lesson_see(&lesson, event);
	learning_add(&learning, &lesson);
	learning_to_yaml(&learning, &learned);
	policy = compile(&learned);
	if (!policy || !protobuf_c_message_check(&event->base))
		abort();
	engine = engine_new(&policy->detect);
	engine_see(engine, event, check, NULL);
	return 0;
}
