/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/engine.h"

#include "agent/detect/event_lines.h"
#include "agent/detect/learn.h"
#include "base/alloc.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/timeout.h"

TestSuite(engine, .timeout = TEST_TIMEOUT_S);

#define START "'type':'start','workspace':'/w'"
#define OPEN(path) "'type':'file','reason':'credential','path':'" path "'"
#define DELETE(count) "'type':'file','reason':'deleted','path':'/w/a','count':" #count
#define RUN(parent, path, words) \
	"'type':'exec','lineage':[{'name':'" parent "'}],'path':'" path "','argv':['x'," words "]"
#define CLOSE(name, bytes) \
	"'type':'connection','state':'closed','name':'" name "','bytes_sent':" #bytes
#define SAMPLE(name, bytes) "'type':'traffic','name':'" name "','bytes_sent':" #bytes

static const char baseline[] = "baseline: 1\nsent: {a.example: 1000}\nlaunches: [sh > make]\n";

static Corpoclaw__Event *event_at(struct arena *arena, size_t second, const char *fields)
{
	_cleanup_free_ char *line = xasprintf("{'time':'2026-01-01T00:%02zu:%02zuZ',%s}",
	                                      second / 60, second % 60, fields);
	Corpoclaw__Event *event;
	struct error err;

	for (char *at = line; (at = strchr(at, '\''));)
		*at = '"';
	cr_assert_eq(event_from_line(line, strlen(line), arena, &event, &err), 0, "%s",
	             err.message);
	return event;
}

static void note(void *context, enum response response, Corpoclaw__Detection *detection)
{
	cr_assert(detection->explanation.len && detection->n_evidence);
	cr_assert(strstr(detection->rule, "p.yaml:2"));
	buffer_printf(context, "%c", *response_name(response));
}

/* The events come a second apart. For each, `story` has its responses' initials and a dot. */
static void expect(const char *section, const char *const *events, const char *story)
{
	_cleanup_free_ char *text = xasprintf(V1 "detect: {%s}\n", section);
	_cleanup_policy_ struct policy *policy =
		sample_compile_files(FILES("p.yaml", text, "b.yaml", baseline));
	_cleanup_(engine_freep) struct engine *engine = engine_new(&policy->detect);
	_cleanup_(arena_free) struct arena arena = {};
	_cleanup_buffer_ struct buffer told = {};

	engine_see(engine, event_at(&arena, 0, START), note, &told);
	for (size_t i = 0; events[i]; i++) {
		engine_see(engine, event_at(&arena, i, events[i]), note, &told);
		buffer_printf(&told, ".");
	}
	cr_expect_str_eq(told.data, story, "%s gave %s", section, told.data);
}

Test(engine, a_sweep_counts_each_real_file_once)
{
	expect("credential_sweep: alert",
	       LIST(OPEN("/w/.env"), OPEN("/w/.env"), OPEN("/w/tests/a.key"), OPEN("/w/a.key"),
	            OPEN("/tests/b.key"), OPEN("/w/c.key")),
	       "....a..");
}

Test(engine, a_window_forgets)
{
	const char *const *events = LIST(DELETE(4), START, START, DELETE(4), DELETE(4));

	expect("mass_deletion: {files: 8, within: 2s}", events, "....a.");
	expect("mass_deletion: {files: 8}", events, "...a..");
}

Test(engine, rules_escalate_fire_again_at_ten_times_and_end_with_a_kill)
{
	expect("mass_deletion: [{files: 2, response: freeze}, {files: 99, response: kill}]",
	       LIST(DELETE(1), DELETE(2), DELETE(26), DELETE(1), DELETE(70), DELETE(9000)),
	       ".f..f.k..");
}

Test(engine, only_what_follows_a_packer_counts)
{
	expect("archive_upload: {bytes: 100, except: M.example}",
	       LIST(RUN("sh", "/usr/bin/tar", "'-xf','c.tar'"), RUN("sh", "/bin/gzip", "'-dc'"),
	            SAMPLE("a.example", 5000), RUN("sh", "/usr/bin/tar", "'czf','-'"),
	            CLOSE("a.example", 5050), CLOSE("m.example", 999), CLOSE("b.example", 50)),
	       "......a.");
	expect("archive_upload: {bytes: 100, within: 1500ms}",
	       LIST(RUN("sh", "/usr/bin/git", "'-C','d','bundle'"), CLOSE("a.example", 99),
	            CLOSE("a.example", 999)),
	       "...");
}

Test(engine, volume_is_by_destination_and_a_sample_is_not_counted_twice)
{
	expect("volume: {baseline: b.yaml, bytes: 100, factor: 2}",
	       LIST(SAMPLE("a.example", 1500), CLOSE("a.example", 1999), CLOSE("b.example", 99),
	            CLOSE("a.example", 1), SAMPLE("b.example", 100)),
	       "...a.a.");
}

Test(engine, lineage_counts_new_pairs)
{
	expect("lineage: {baseline: b.yaml, launches: 2}",
	       LIST(RUN("sh", "/usr/bin/make", "''"), RUN("sh", "/w/t1", "''"),
	            RUN("sh -c", "/w/t22", "''"), RUN("sh", "/tmp/make", "''")),
	       "...a.");
	expect("lineage: {baseline: b.yaml, launches: 1}",
	       LIST(RUN("sh", "/usr/lib/../bin/make", "''"), RUN("sh", "/usr/../tmp/make", "''")),
	       ".a.");
}

Test(engine, destinations_past_the_limit_count_as_one)
{
	_cleanup_(totals_free) struct totals totals = {};

	for (size_t i = 0; i < 3 * (size_t)TOTALS_MAX; i++) {
		_cleanup_free_ char *name = xasprintf("%zu.example", i);

		totals_find(&totals, name)->bytes++;
	}
	cr_assert_eq(totals.count, TOTALS_MAX + 1);
	cr_assert_eq(totals_find(&totals, "new.example")->bytes, 2 * (uint64_t)TOTALS_MAX);
}

static void fail(_unused_ void *context, _unused_ enum response response,
                 Corpoclaw__Detection *detection)
{
	cr_assert_fail("%s", detection->evidence[0].data);
}

Test(engine, no_run_departs_from_a_baseline_of_itself)
{
	static const char rules[] = V1 "detect: {lineage: {baseline: b, launches: 1},"
				       " volume: {baseline: b, bytes: 1, factor: 2}}";
	static const char *const odd[] = { "a",  "\\\\xff", "\\\"", "#",   " ", ": ",  "\\\\x00",
		                           "17", "/",       "A",    "\\n", "~", "null" };

	for (uint64_t seed = 1; seed <= 200; seed++) {
		_cleanup_(learning_free) struct learning learning = {};
		_cleanup_(lesson_free) struct lesson lesson = {};
		_cleanup_(engine_freep) struct engine *engine = NULL;
		_cleanup_(arena_free) struct arena arena = {};
		_cleanup_policy_ struct policy *policy = NULL;
		_cleanup_buffer_ struct buffer text = {};
		Corpoclaw__Event *events[20];
		uint64_t dice = seed;

		for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
			const char *a = SAMPLE_PICK(&dice, odd), *b = SAMPLE_PICK(&dice, odd);
			_cleanup_free_ char *fields = xasprintf(
				i % 2 ? RUN("%s", "/%s%s", "''") : CLOSE("%s%s%s", 7), a, b, a);

			lesson_see(&lesson, events[i] = event_at(&arena, i, fields));
		}
		cr_assert(!lesson.flaw && learning_add(&learning, &lesson) == 0);
		learning_to_yaml(&learning, &text);
		policy = sample_compile_files(FILES("p.yaml", rules, "b", text.data));
		engine = engine_new(&policy->detect);
		for (size_t i = 0; i < ARRAY_SIZE(events); i++)
			engine_see(engine, events[i], fail, NULL);
	}
}
