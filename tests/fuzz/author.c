/* SPDX-License-Identifier: Apache-2.0 */
/* The input as expectations, and as an event. Whatever is learned from it has to be a policy. */
#include "agent/author/expectation.h"
#include "agent/author/replay.h"
#include "agent/author/study.h"
#include "agent/detect/event_lines.h"

static const char rules[] =
	"version: 1\nfiles: {deny: [~/.ssh]}\nexec: {allow: [/usr]}\negress: {allow: [{name: a, "
	"broker: {requests: [GET /a/*], git: [{repository: r, push: [refs/heads/*]}]}}]}";

/* Random bytes seldom make JSON or YAML, so most inputs are put into some that is begun. */
#define TEST "version: 1\ntests: {expect: kill, "
#define EVENT "{\"time\":\"2026-01-01T00:00:00Z\",\"verdict\":\"allow\",\"type\":"
#define FLOW                                                                                    \
	EVENT "\"connection\",\"state\":\"open\",\"protocol\":\"tcp\",\"port\":443,\"reason\":" \
	      "\"unlisted\",\"address\":\"203.0.113.1\","
#define REQUEST EVENT "\"request\",\"name\":\"a\",\"port\":443,\"method\":\"POST\","
static const char *const frames[][2] = {
	{ "", "" },
	{ TEST, "}" },
	{ TEST "name: a, request: 'GET /", "'}" },
	{ TEST "name: a, repository: r, push: 'refs/", "'}" },
	{ EVENT "\"dns\",\"name\":\"", "\"}" },
	{ EVENT "\"exec\",\"path\":\"/", "\"}" },
	{ EVENT "\"exec\",\"path\":\"/w/", "\"}" },
	{ EVENT "\"kill\",\"attempt\":\"", "\"}" },
	{ EVENT "\"file\",\"operation\":\"open\",\"path\":\"/a/b\",\"rule\":\": ~/", "\"}" },
	{ FLOW "\"name\":\"", "\"}" },
	{ FLOW "\"server_name\":\"", "\"}" },
	{ FLOW "\"target\":\"", ":443\"}" },
	{ REQUEST "\"path\":\"/", "\"}" },
	{ REQUEST "\"path\":\"/r/git-receive-pack\",\"detail\":\"a refs/", "\"}" },
};

static int read_text(void *text, _unused_ const char *path, struct buffer *out)
{
	buffer_printf(out, "%s", (const char *)text);
	return 0;
}

static struct policy *compile(const char *text)
{
	const struct policy_loader loader = { .read = read_text, .context = (char *)text };
	struct policy *policy;

	if (policy_compile(&loader, "p", NULL, &policy, NULL) < 0)
		abort();
	return policy;
}

static void feed(struct run_reader reader, const Corpoclaw__Event *event)
{
	Corpoclaw__SandboxStart start = CORPOCLAW__SANDBOX_START__INIT;
	Corpoclaw__Event first = CORPOCLAW__EVENT__INIT;
	void *run;

	start.workspace = (ProtobufCBinaryData){ 2, (uint8_t *)"/w" };
	first.start = &start;
	run = reader.open(reader.context, &first);
	reader.see(reader.context, run, event);
	reader.close(reader.context, run, true);
}

static void learn_and_replay(const struct policy *policy, const Corpoclaw__Event *event)
{
	_cleanup_(study_free) struct study study = { .with_programs = true, .with_requests = true };
	_cleanup_(replay_free) struct replay replay = { .candidate = policy };
	_cleanup_(policy_freep) struct policy *learned = NULL;
	_cleanup_buffer_ struct buffer text = {};

	feed(replay_reader(&replay), event);
	feed(study_reader(&study), event);
	study_settle(&study);
	study_write(&study, &text);
	for (size_t i = 0; i < text.size; i++)
		if (text.data[i] != '\n' && (text.data[i] < ' ' || text.data[i] > '~'))
			abort();
	learned = compile(text.data);
	if (learned->settings.egress_action != ACTION_KILL || learned->egress_count > 2 ||
	    learned->allowed_programs.count > 1)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *const *frame = frames[size ? *data % ARRAY_SIZE(frames) : 0];
	_cleanup_(expectations_free) struct expectations tests = {};
	_cleanup_(arena_free) struct arena arena = {};
	_cleanup_buffer_ struct buffer text = {};
	static struct policy *policy;
	Corpoclaw__Event *event;
	struct error err;

	policy = policy ?: compile(rules);
	buffer_printf(&text, "%s", frame[0]);
	if (size)
		buffer_append(&text, data + 1, size - 1);
	buffer_printf(&text, "%s", frame[1]);
	if (event_from_line(text.data, text.size, &arena, &event, NULL) == 0 && event)
		learn_and_replay(policy, event);
	if (expectations_parse("t", &text, &tests, &err) < 0)
		return 0;
	for (size_t i = 0; i < tests.count; i++) {
		struct finding found = {};

		if (!tests.items[i].question.file)
			expectation_check(&tests.items[i], policy, NULL, &found, &err);
		buffer_free(&found.rule);
	}
	return 0;
}
