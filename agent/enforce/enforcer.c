/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/enforcer.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <pthread.h>
#include <sys/mman.h>

#include "agent/enforce/adopt.h"
#include "agent/enforce/grants.h"
#include "agent/enforce/hooks.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/policy_maps.h"
#include "agent/enforce/programs.h"
#include "base/alloc.h"

#define THREAD_STACK_BYTES (256 << 10)

static const struct {
	const char *name; /* of the pinned outer map */
	enum bpf_map_type type;
	uint32_t key_size, value_size, entries;
	int (*create)(void); /* in place of those */
} own_maps[OWN_MAP_COUNT] = {
	[OWN_FLOWS] = { "flows", BPF_MAP_TYPE_HASH, sizeof(struct flow_key), sizeof(struct flow),
	                .entries = FLOWS_MAX },
	[OWN_ENDED_FLOWS] = { "ended_flows", BPF_MAP_TYPE_HASH, sizeof(uint32_t),
	                      sizeof(struct flow_key), .entries = ENDED_FLOWS_MAX },
	[OWN_HELLO_CHUNKS] = { "hello_chunks", BPF_MAP_TYPE_HASH, sizeof(struct hello_chunk_key),
	                       sizeof(struct hello_chunk), .entries = HELLO_CHUNKS_MAX },
	[OWN_GRANTS] = { "grants", .create = grants_create },
	[OWN_RING] = { "rings", BPF_MAP_TYPE_RINGBUF, 0, 0, .entries = EVENT_RING_BYTES },
	[OWN_FILES] = { "files", BPF_MAP_TYPE_HASH, sizeof(struct file_key),
	                sizeof(struct file_mark), .entries = FILE_MARKS_MAX },
};

struct slot_update {
	const struct enforcer *enforcer;
	enum own_map map;
	bool install;
	int result;
};

static void *update_slot(void *argument)
{
	struct slot_update *update = argument;
	const struct enforcer *enforcer = update->enforcer;

	if (update->map != OWN_FILES || enforcer_has_lsm(enforcer))
		update->result = pinned_map_set(
			enforcer->pins, own_maps[update->map].name, &enforcer->state->slot,
			update->install ? &enforcer->own[update->map] : NULL);
	return NULL;
}

static bool start_update(pthread_t *thread, void *stack, struct slot_update *update)
{
	pthread_attr_t attributes;
	bool started;

	pthread_attr_init(&attributes);
	started = !pthread_attr_setstack(&attributes, stack, THREAD_STACK_BYTES) &&
	          !pthread_create(thread, &attributes, update_slot, update);
	pthread_attr_destroy(&attributes);
	return started;
}

/* Each change to a map of maps waits out an RCU grace period. Side by side, they share one. */
static int update_slots(const struct enforcer *enforcer, bool install)
{
	/* The C library would keep stacks of its own making for as long as the sandbox lasts. */
	char(*stacks)[THREAD_STACK_BYTES] =
		mmap(NULL, OWN_MAP_COUNT * sizeof(*stacks), PROT_READ | PROT_WRITE,
	             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	struct slot_update updates[OWN_MAP_COUNT];
	pthread_t threads[OWN_MAP_COUNT];
	bool threaded[OWN_MAP_COUNT];
	int r = 0;

	for (int i = 0; i < OWN_MAP_COUNT; i++) {
		updates[i] =
			(struct slot_update){ .enforcer = enforcer, .map = i, .install = install };
		threaded[i] =
			stacks != MAP_FAILED && start_update(&threads[i], stacks[i], &updates[i]);
	}
	for (int i = 0; i < OWN_MAP_COUNT; i++) {
		if (threaded[i])
			pthread_join(threads[i], NULL);
		else
			update_slot(&updates[i]);
		r = r ?: updates[i].result;
	}
	if (stacks != MAP_FAILED)
		munmap(stacks, OWN_MAP_COUNT * sizeof(*stacks));
	return r;
}

static int create_own_maps(struct enforcer *enforcer)
{
	for (int i = 0; i < OWN_MAP_COUNT; i++) {
		LIBBPF_OPTS(bpf_map_create_opts, options,
		            .map_flags = i == OWN_RING ? 0 : BPF_F_NO_PREALLOC);

		if (i == OWN_FILES && !enforcer_has_lsm(enforcer))
			continue;
		enforcer->own[i] =
			own_maps[i].create
				? own_maps[i].create()
				: bpf_map_create(own_maps[i].type, own_maps[i].name,
		                                 own_maps[i].key_size, own_maps[i].value_size,
		                                 own_maps[i].entries, &options);
		if (enforcer->own[i] < 0)
			return enforcer->own[i];
	}
	return update_slots(enforcer, true);
}

static size_t place_in_page(const struct enforcer *enforcer)
{
	return enforcer->slot * sizeof(struct sandbox) % getpagesize();
}

static size_t mapped_bytes(const struct enforcer *enforcer)
{
	return place_in_page(enforcer) + sizeof(struct sandbox);
}

static void enforcer_free(struct enforcer *enforcer)
{
	if (enforcer->state)
		munmap((char *)enforcer->state - place_in_page(enforcer), mapped_bytes(enforcer));
	for (int i = 0; i < OWN_MAP_COUNT; i++)
		closep(&enforcer->own[i]);
	closep(&enforcer->release_flows_fd);
	closep(&enforcer->mark_file_fd);
	meter_book_free(&enforcer->meters);
	free(enforcer->pins);
	free(enforcer);
}

DEFINE_CLEANUP(struct enforcer *, enforcer_free)

static int enforcer_open(const char *pins, uint32_t slot, int ifindex, uint64_t cgroup_id,
                         struct enforcer **out)
{
	_cleanup_(enforcer_freep) struct enforcer *enforcer = xcalloc(1, sizeof(*enforcer));
	_cleanup_close_ int array = pin_open(pins, "sandboxes");
	_cleanup_close_ int tracepoints = pin_open(pins, PIN_TRACEPOINTS);
	char *pages;

	for (int i = 0; i < OWN_MAP_COUNT; i++)
		enforcer->own[i] = -1;
	enforcer->pins = xstrdup(pins);
	enforcer->slot = slot;
	enforcer->ifindex = ifindex;
	enforcer->cgroup_id = cgroup_id;
	enforcer->release_flows_fd = pin_open(pins, PIN_RELEASE_FLOWS);
	enforcer->mark_file_fd = pin_open(pins, PIN_MARK_FILE);
	enforcer->has_tracepoints = tracepoints >= 0;
	if (array < 0 || slot >= SANDBOX_SLOTS)
		return array < 0 ? array : -EINVAL;

	pages = mmap(NULL, mapped_bytes(enforcer), PROT_READ | PROT_WRITE, MAP_SHARED, array,
	             (off_t)(slot * sizeof(struct sandbox) - place_in_page(enforcer)));
	if (pages == MAP_FAILED)
		return error_negative(errno);
	enforcer->state = (struct sandbox *)(pages + place_in_page(enforcer));
	/* No unprivileged child may inherit a way to the latches. */
	if (madvise(pages, mapped_bytes(enforcer), MADV_DONTFORK) < 0)
		return error_negative(errno);
	*out = TAKE_PTR(enforcer);
	return 0;
}

int enforcer_create(const char *pins, const struct net_link *link, uint64_t cgroup_id,
                    struct enforcer **out, struct error *err)
{
	_cleanup_close_ int from_sandbox = pin_open(pins, PIN_FROM_SANDBOX);
	_cleanup_close_ int to_sandbox = pin_open(pins, PIN_TO_SANDBOX);
	struct enforcer *enforcer;
	int r;

	r = MIN(MIN(from_sandbox, to_sandbox), 0)
	            ?: enforcer_open(pins, link->slot, link->ifindex, cgroup_id, out);
	if (r < 0)
		return error_errno(err, r, "cannot open the pins in %s", pins);
	enforcer = *out;
	*enforcer->state =
		(struct sandbox){ .slot = link->slot,
		                  .ifindex = link->ifindex,
		                  .inside = { address_of_slot4(link->slot, SANDBOX_END_INSIDE),
		                              address_of_slot6(link->slot, SANDBOX_END_INSIDE) },
		                  .cgroup_id = cgroup_id };

	r = create_own_maps(enforcer)
	            ?: pinned_map_set(pins, "links", &enforcer->ifindex, &link->slot);
	if (!r && (enforcer->has_tracepoints || enforcer_has_lsm(enforcer)))
		r = pinned_map_set(pins, "cgroups", &cgroup_id, &link->slot);
	if (r < 0)
		return error_errno(err, r, "cannot make the sandbox's BPF maps");
	return net_link_attach(link, from_sandbox, to_sandbox, &enforcer->attachment, err);
}

static int release_flows(const struct enforcer *enforcer, struct flow_key key)
{
	struct release_request request = { enforcer->slot, key };
	uint8_t frame[ETH_ZLEN] = {}; /* long enough, whatever protocol the kernel takes it for */
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));

	memcpy(frame, &request, sizeof(request));
	return bpf_prog_test_run_opts(enforcer->release_flows_fd, &run);
}

int enforcer_delete_flow(struct enforcer *enforcer, const struct flow_key *key)
{
	return bpf_map_delete_elem(enforcer->own[OWN_FLOWS], key) ?: release_flows(enforcer, *key);
}

static void clear_slot(struct enforcer *enforcer)
{
	enforcer_latch(enforcer, NULL);
	release_flows(enforcer, (struct flow_key){});
	update_slots(enforcer, false);
	memset(enforcer->state->policy, 0, POLICY_DIGEST_SIZE);
	memset(enforcer->state->next_policy, 0, POLICY_DIGEST_SIZE);
}

static void forget_link_and_cgroup(const struct enforcer *enforcer)
{
	pinned_map_set(enforcer->pins, "links", &enforcer->ifindex, NULL);
	pinned_map_set(enforcer->pins, "cgroups", &enforcer->cgroup_id, NULL);
	hooks_unwatch_module_calls(enforcer->pins, enforcer->cgroup_id);
}

void enforcer_destroy(struct enforcer *enforcer, struct net_link *link)
{
	enforcer_abandon(enforcer);
	clear_slot(enforcer);
	net_link_destroy(link);
	forget_link_and_cgroup(enforcer);
	policy_maps_evict(enforcer->pins);
	enforcer_free(enforcer);
}

void enforcer_remove_orphan(const char *pins, uint32_t slot, int ifindex, uint64_t cgroup_id)
{
	_cleanup_(enforcer_freep) struct enforcer *enforcer = NULL;
	char name[IF_NAMESIZE];

	enforcer_open(pins, slot, ifindex, cgroup_id, &enforcer);
	/* Once the link is gone the slot may be another's, which then replaces what is in it. */
	if (enforcer && enforcer->state->cgroup_id == cgroup_id) {
		enforcer_abandon(enforcer);
		if (if_indextoname(ifindex, name))
			clear_slot(enforcer);
		else
			release_flows(enforcer, (struct flow_key){});
	}
	net_link_remove_orphan(slot, ifindex);
	if (enforcer) {
		forget_link_and_cgroup(enforcer);
		enforcer_abandon_strays(enforcer);
	}
}
