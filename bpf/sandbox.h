/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The maps that all our programs share, and how they report to a sandbox's supervisor. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "schemas/sandbox_maps.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* A map of one sandbox's own, found by its slot. */
#define PER_SANDBOX(name, inner)                          \
	struct {                                          \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
		__uint(max_entries, SANDBOX_SLOTS);       \
		__uint(pinning, LIBBPF_PIN_BY_NAME);      \
		__type(key, __u32);                       \
		__array(values, inner);                   \
	} name SEC(".maps")

/* The template of an inner map. libbpf needs sizes there, not types. */
#define INNER_MAP(name, map_type, key_type, value_type, entries) \
	struct name {                                            \
		__uint(type, map_type);                          \
		__uint(map_flags, BPF_F_NO_PREALLOC);            \
		__uint(max_entries, entries);                    \
		__uint(key_size, sizeof(key_type));              \
		__uint(value_size, sizeof(value_type));          \
	}

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, SANDBOX_SLOTS);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u32);
	__type(value, struct sandbox);
} sandboxes SEC(".maps");

struct event_ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_RING_BYTES);
};
PER_SANDBOX(rings, struct event_ring);

/* An urgent record wakes the supervisor. Others wait for its next look, while the ring has room. */
static __always_inline bool ring_submit(struct sandbox *sandbox, void *record, __u32 size,
                                        bool urgent)
{
	__u32 slot = sandbox->slot; /* Linux 6.1 takes no key from a global function's argument */
	void *ring = bpf_map_lookup_elem(&rings, &slot);

	if (!ring)
		return false;
	urgent = urgent || !sandbox->reader_polling ||
	         bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > EVENT_RING_BYTES / 4;
	return !bpf_ringbuf_output(ring, record, size,
	                           urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* The same for an event, which is counted whether or not it fits. */
static __always_inline void sandbox_send(struct sandbox *sandbox, void *record, __u32 size,
                                         bool urgent)
{
	__sync_fetch_and_add(&sandbox->ledger.events, 1);
	if (!ring_submit(sandbox, record, size, urgent))
		__sync_fetch_and_add(&sandbox->events_lost, 1);
}

/*
 * Stage one of the kill. The first violation wins the latch and stays in it, where no flood of
 * other events can push it out.
 */
static __always_inline void sandbox_latch(struct sandbox *sandbox, struct kernel_report *cause)
{
	if (__sync_val_compare_and_swap(&sandbox->state, SANDBOX_RUNNING, SANDBOX_LATCHING) !=
	    SANDBOX_RUNNING)
		return;
	sandbox->cause = *cause;
	__sync_lock_test_and_set(&sandbox->state, SANDBOX_LATCHED);

	/* If the ring is too full for this, the supervisor has been woken already. */
	cause->event.type = EVENT_LATCHED;
	ring_submit(sandbox, &cause->event, sizeof(cause->event), true);
}

/* Only `text_size` bytes of the text are sent, since padding would fill the ring. */
static __always_inline void sandbox_report(struct sandbox *sandbox, struct kernel_report *report,
                                           __u32 text_size)
{
	report->event.time_ns = bpf_ktime_get_ns();
	if (report->event.action == ACTION_KILL)
		sandbox_latch(sandbox, report);
	else
		sandbox_send(sandbox, report, sizeof(report->event) + text_size, false);
}
