/* SPDX-License-Identifier: Apache-2.0 */
/* What is learned compiles, allows every flow of its runs, and has nothing to spare. */
#include "agent/author/replay.h"
#include "agent/author/study.h"
#include "base/alloc.h"
#include "policy-compiler/services.h"
#include "schemas/address_text.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/timeout.h"

#define ROUNDS 150
#define RUNS_MAX 12
#define BASE                                                                              \
	ALLOW("{name: a.example}, {name: 'null', ports: [80, 9000], tls: false}, {cidr: " \
	      "198.51.100.0/24, ports: [9001]}")

TestSuite(learn, .timeout = TEST_TIMEOUT_S);

static const struct host {
	const char *name, *address;
	const char *tomorrow; /* what the name gives by then */
} hosts[] = {
	{ "a.example", "198.51.100.1", "198.51.100.2" },
	{ "b.example", "198.51.100.1", "203.0.113.2" },
	{ "null", "2001:db8::1", "2001:db8::2" },
	{ "inner.example", "10.0.0.1", "10.0.0.1" },
};

enum manner {
	UNREAD,
	HELLO,
	NOT_TLS,
	DATAGRAM,
	LOOKUP_ONLY,
	MANNERS,
};

/* Each is a run of its own. */
struct deed {
	const struct host *host;
	bool looks_up;
	enum manner manner;
	uint16_t port;
};

static struct deed random_deed(uint64_t *seed)
{
	static const uint16_t ports[] = { 443, 443, 8443, 80, 9000, 9001 };
	struct deed deed = { .host = &SAMPLE_PICK(seed, hosts) };

	deed.looks_up = sample_random(seed, 4);
	deed.manner = sample_random(seed, MANNERS);
	deed.port = SAMPLE_PICK(seed, ports);
	return deed;
}

static void perform(const struct run_reader *reader, const struct deed *deed)
{
	Corpoclaw__SandboxStart start = CORPOCLAW__SANDBOX_START__INIT;
	Corpoclaw__Connection flow = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	Corpoclaw__Dns lookup = CORPOCLAW__DNS__INIT;
	char *name = (char *)deed->host->name;
	void *run;

	event.type_case = CORPOCLAW__EVENT__TYPE_START;
	event.start = &start;
	run = reader->open(reader->context, &event);
	flow.address = (char *)deed->host->address;
	lookup.name = name;
	lookup.addresses = &flow.address;
	lookup.n_addresses = 1;
	event.type_case = CORPOCLAW__EVENT__TYPE_DNS;
	event.dns = &lookup;
	if (deed->looks_up)
		reader->see(reader->context, run, &event);
	decision.verdict = CORPOCLAW__VERDICT__VERDICT_AUDIT;
	decision.reason = deed->manner == NOT_TLS ? "not_tls" : "unlisted";
	flow.decision = &decision;
	flow.state = "open";
	flow.protocol = deed->manner == DATAGRAM ? "udp" : "tcp";
	flow.port = deed->port;
	if (deed->manner == HELLO)
		flow.server_name = (ProtobufCBinaryData){ strlen(name), (uint8_t *)name };
	event.type_case = CORPOCLAW__EVENT__TYPE_CONNECTION;
	event.connection = &flow;
	if (deed->manner != LOOKUP_ONLY)
		reader->see(reader->context, run, &event);
	reader->close(reader->context, run, true);
}

/* By the evaluator alone, and with none of the learner's code. */
static bool still_works(const struct policy *policy, const struct deed *deed)
{
	const struct host *host = deed->host;
	bool says_hello = deed->manner == HELLO ||
	                  (deed->manner == UNREAD && deed->looks_up && deed->port % 1000 == 443);
	struct address address;
	const struct flow_query query = { .address = &address,
		                          .resolved_from = deed->looks_up ? host->name : NULL,
		                          .server_name = says_hello ? host->name : NULL,
		                          .port = deed->port,
		                          .udp = deed->manner == DATAGRAM };
	enum action action;

	if (deed->manner == LOOKUP_ONLY)
		return true;
	address_parse(deed->looks_up ? host->tomorrow : host->address, &address);
	if (deed->looks_up && !policy_name_may_use(policy, host->name, &address))
		return false;
	action = policy_evaluate_flow(policy, &query).action;
	return action == ACTION_ALLOW ||
	       (action == ACTION_DENY && deed->looks_up && query.udp && query.port == 443);
}

static size_t count_broken(const struct study *study, const struct deed *deeds, size_t count)
{
	_cleanup_(replay_free) struct replay replay = {};
	const struct run_reader reader = replay_reader(&replay);
	_cleanup_policy_ struct policy *policy = NULL;
	_cleanup_buffer_ struct buffer text = {};
	size_t broken = 0;

	study_write(study, &text);
	replay.candidate = policy =
		sample_compile_files(FILES("p.yaml", text.data, "b.yaml", BASE));
	for (size_t i = 0; i < count; i++) {
		broken += !still_works(policy, &deeds[i]);
		perform(&reader, &deeds[i]);
	}
	cr_assert(broken || !replay.changed[REPLAY_KILLED], "%s", text.data);
	return broken;
}

Test(learn, the_result_is_enough_and_no_more)
{
	_cleanup_policy_ struct policy *base = sample_compile(BASE);
	size_t dropped = 0;

	for (uint64_t round = 1; round <= ROUNDS; round++) {
		_cleanup_(study_free) struct study study = {};
		const struct run_reader reader = study_reader(&study);
		static const char *const extends[] = { "b.yaml", NULL };
		_cleanup_buffer_ struct buffer text = {};
		uint64_t seed = round;
		size_t count = 1 + sample_random(&seed, RUNS_MAX);
		struct deed deeds[RUNS_MAX];

		study.base = round % 2 ? base : NULL;
		study.extends = round % 2 ? extends : NULL;
		for (size_t i = 0; i < count; i++) {
			deeds[i] = random_deed(&seed);
			perform(&reader, &deeds[i]);
		}
		study_settle(&study);
		study_write(&study, &text);
		cr_assert_eq(count_broken(&study, deeds, count), 0, "round %lu\n%s", round,
		             text.data);
		for (struct need *need = study.needs; need && need < study.needs + study.need_count;
		     need++) {
			if (need->merged)
				continue;
			need->merged = true;
			cr_assert_gt(count_broken(&study, deeds, count), 0,
			             "round %lu: %s %s %u\n%s", round, need->name, need->cidr,
			             need->port, text.data);
			need->merged = false;
			dropped++;
		}
	}
	cr_assert_gt(dropped, ROUNDS);
}

Test(learn, names_that_look_like_data)
{
	cr_expect(name_looks_like_data("6d792073656372657420a1b2.example.net"));
	cr_expect(name_looks_like_data("nv4sa43fmnzgk5bao5xxe3dee4.example.net"));
	cr_expect(!name_looks_like_data("generativelanguage.googleapis.com"));
	cr_expect(!name_looks_like_data("productionresultssa12.blob.core.windows.net"));
	cr_expect(!name_looks_like_data("s3.eu-central-1.amazonaws.com"));
}

Test(learn, a_service_gets_a_rule_that_compiles_on_every_port)
{
	static const char *const names[] = { "db.sandbox.internal", "DB.Sandbox.Internal." };
	static const uint16_t ports[] = { 443, 8443, 5432 };
	const struct address door = service_name_address(names[0]);
	const struct address_text address = address_format(&door);

	for (size_t i = 0; i < ARRAY_SIZE(ports) * ARRAY_SIZE(names); i++) {
		const struct host host = { .name = names[i % 2], .address = address.text };
		_cleanup_(study_free) struct study study = {};
		const struct run_reader reader = study_reader(&study);
		_cleanup_policy_ struct policy *policy = NULL;
		_cleanup_buffer_ struct buffer text = {};

		perform(&reader, &(struct deed){ &host, true, UNREAD, ports[i / 2] });
		study_settle(&study);
		study_write(&study, &text);
		policy = sample_compile(text.data);
		cr_assert_eq(policy->egress_count, 1, "%s", text.data);
		cr_expect_str_eq(policy->egress->name, names[0]);
		cr_expect_eq(policy->egress->ports->first, ports[i / 2]);
	}
}
