/* SPDX-License-Identifier: Apache-2.0 */
/*
 * verdict PINS CGROUP RULES SANDBOXES: the real filter and its real maps, for sandboxes that share
 * one policy and have no workload. Their links, box0 and up, are down: frames go to the programs
 * through BPF_PROG_TEST_RUN, and are never sent. Each line of input gets a number in answer:
 *
 *   judge RULES SANDBOXES BURN_NS   nanoseconds for a flow, drawn from the first so many of each
 *   load RULES                      processor nanoseconds for each rule, to compile and load them
 */
#include <bpf/bpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/pkt_cls.h>
#include <pthread.h>

#include "agent/enforce/enforcer.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/policy_maps.h"
#include "agent/enforce/programs.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "tests/bench/burn.skel.h"
#include "tests/bench/verdict_traffic.h"

#define FLOWS 4000          /* in a sample */
#define NAMES_EACH_MAX 1000 /* that a sandbox has resolved */
#define MAKERS 32           /* threads, since making a sandbox's maps is mostly waiting for RCU */

static struct programs programs;
static struct policy *policy;
static struct burn_bpf *burner;
static int from_sandbox, to_sandbox;
static uint32_t rule_count, box_count, boxes_begun, flows_opened;
static struct box {
	struct enforcer *enforcer;
	struct ring_buffer *ring;
} boxes[SANDBOX_SLOTS];

/* A test run needs no attachment, and thousands would hold up every other change to a link. */
int __wrap_net_link_attach(void); /* NOLINT: the linker's name */
int __wrap_net_link_attach(void)  /* NOLINT */
{
	return 0;
}

static int count_opened(void *context _unused_, void *record, size_t size _unused_)
{
	const struct kernel_event *event = record;

	flows_opened += event->type == EVENT_FLOW_OPENED && event->reason == REASON_RULE;
	return 0;
}

/* The rule of a sandbox's Nth name. The names are dealt out in turn, as far as they last. */
static uint32_t name_of(uint32_t slot, uint32_t n)
{
	return 2 * ((n * box_count + slot) % (rule_count / 2)) + 1;
}

static uint32_t names_each(uint32_t rules)
{
	return MIN(MAX(rules / 2 / box_count, 1), NAMES_EACH_MAX);
}

static void resolve_names(struct enforcer *enforcer)
{
	for (uint32_t n = 0; n < names_each(rule_count); n++) {
		const uint32_t rule = name_of(enforcer->slot, n);
		const struct address address = rule_address(rule);

		if (enforcer_grant(enforcer, policy, rule_name(rule).name, &address) < 0)
			err(1, "cannot grant an address");
	}
}

static void box_make(uint32_t slot)
{
	struct net_link link = { .slot = slot };
	struct box *box = &boxes[slot];
	struct error error;

	snprintf(link.name, sizeof(link.name), "box%u", slot);
	link.ifindex = (int)if_nametoindex(link.name);
	if (enforcer_create(programs.directory, &link, 0, &box->enforcer, &error) < 0 ||
	    enforcer_arm(box->enforcer, policy, &error) < 0)
		errx(1, "%s", error.message);
	box->enforcer->state->reader_polling = 1; /* a wake-up would be most of the time */
	box->ring = ring_buffer__new(box->enforcer->own[OWN_RING], count_opened, NULL, NULL);
	if (!box->ring)
		err(1, "cannot read the events");
	resolve_names(box->enforcer);
	/* The pins keep them, and descriptors are few. */
	for (int i = 0; i < OWN_MAP_COUNT; i++)
		if (i != OWN_RING)
			closep(&box->enforcer->own[i]);
	closep(&box->enforcer->release_flows_fd);
	closep(&box->enforcer->mark_file_fd);
}

static void *make_boxes(void *argument)
{
	for (uint32_t slot; (slot = __sync_fetch_and_add(&boxes_begun, 1)) < box_count;)
		box_make(slot);
	return argument;
}

static uint32_t run(int program, const struct box *box, struct frame frame)
{
	struct __sk_buff context = { .ifindex = box->enforcer->ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame.bytes, .data_size_in = frame.size,
	            .ctx_in = &context, .ctx_size_in = sizeof(context));

	if (bpf_prog_test_run_opts(program, &options) < 0 || (int)options.retval != TC_ACT_UNSPEC)
		errx(1, "a packet did not pass");
	return options.duration;
}

/* What the filter and the burner take, less what the test run does with an idle program. */
static int64_t time_packet(const struct box *box, struct frame frame, uint64_t burn_ns)
{
	int burn = bpf_program__fd(burner->progs.burn);
	int64_t taken = run(from_sandbox, box, frame), idle = run(burn, box, frame);

	if (burn_ns) {
		burner->bss->burn_ns = burn_ns;
		taken += run(burn, box, frame) - idle;
		burner->bss->burn_ns = 0;
	}
	return taken - idle;
}

/* One whole flow, of which only the packets that are decided on count. */
static int64_t time_flow(const struct box *box, uint32_t rule, uint64_t burn_ns)
{
	const struct talk talk = { box->enforcer->state->inside[0], rule_address(rule),
		                   32768 + lrand48() % 28000 };
	int64_t taken = time_packet(box, frame_syn(&talk), burn_ns);

	if (rule_has_name(rule)) {
		run(to_sandbox, box, frame_syn_answer(&talk));
		taken += time_packet(box, frame_hello(&talk, rule_name(rule).name), 0);
	}
	run(from_sandbox, box, frame_reset(&talk));
	ring_buffer__consume(box->ring);
	return taken;
}

static int compare_times(const void *a, const void *b)
{
	const int64_t *first = a, *second = b;

	return (*first > *second) - (*first < *second);
}

/* The mean, without the hundredth at each end, which an interrupt has met. */
static double judge(uint32_t rules, uint32_t sandboxes, uint64_t burn_ns)
{
	const size_t cut = FLOWS / 100;
	static int64_t times[FLOWS];
	int64_t sum = 0;

	flows_opened = 0;
	for (size_t i = 0; i < FLOWS; i++) {
		uint32_t rule = lrand48() % rules, slot = lrand48() % sandboxes;

		if (rule_has_name(rule))
			rule = name_of(slot, lrand48() % names_each(rules));
		times[i] = time_flow(&boxes[slot], rule, burn_ns);
	}
	if (flows_opened != FLOWS)
		errx(1, "only %u of %d flows were allowed by a rule", flows_opened, FLOWS);
	qsort(times, FLOWS, sizeof(*times), compare_times);
	for (size_t i = cut; i < FLOWS - cut; i++)
		sum += times[i];
	return (double)sum / (double)(FLOWS - 2 * cut);
}

static double load(uint32_t rules)
{
	_cleanup_buffer_ struct buffer text = rules_text("another", rules);
	uint64_t began = clock_ns(CLOCK_PROCESS_CPUTIME_ID), taken;
	_cleanup_(policy_freep) struct policy *other = rules_compile(&text);

	if (policy_maps_install(programs.directory, other) < 0)
		err(1, "cannot load the policy");
	taken = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began;
	pinned_map_set(programs.directory, "policy_targets", other->digest, NULL);
	return (double)taken / rules;
}

static void set_up(const char *pins, const char *cgroup)
{
	_cleanup_close_ int cgroup_fd = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_buffer_ struct buffer text = rules_text("bench", rule_count);
	pthread_t makers[MAKERS];
	struct error error;

	if (programs_load(pins, cgroup_fd, &programs, &error) < 0)
		errx(1, "%s", error.message);
	from_sandbox = pin_open(programs.directory, PIN_FROM_SANDBOX);
	to_sandbox = pin_open(programs.directory, PIN_TO_SANDBOX);
	burner = burn_bpf__open_and_load();
	if (!burner)
		err(1, "cannot load the burner");
	policy = rules_compile(&text);
	for (size_t i = 0; i < MAKERS; i++)
		if (pthread_create(&makers[i], NULL, make_boxes, NULL))
			errx(1, "cannot start a thread");
	for (size_t i = 0; i < MAKERS; i++)
		pthread_join(makers[i], NULL);
}

int main(int argc, char **argv)
{
	char line[128];

	if (argc != 5)
		errx(2, "usage: verdict PINS CGROUP RULES SANDBOXES");
	rule_count = strtoul(argv[3], NULL, 10);
	box_count = strtoul(argv[4], NULL, 10);
	if (!box_count || box_count > SANDBOX_SLOTS || rule_count < 2)
		errx(2, "it takes 1 to %d sandboxes, and two rules or more", SANDBOX_SLOTS);
	set_up(argv[1], argv[2]);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = strchrnul(line, ' ');
		uint32_t rules = strtoul(rest, &rest, 10), sandboxes = strtoul(rest, &rest, 10);

		if (rules && line[0] == 'l')
			printf("%.1f\n", load(rules));
		else if (rules && rules <= rule_count && sandboxes && sandboxes <= box_count)
			printf("%.1f\n", judge(rules, sandboxes, strtoull(rest, NULL, 10)));
		else
			errx(2, "unknown order: %s", line);
		fflush(stdout);
	}
	return 0;
}
