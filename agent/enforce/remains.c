/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/remains.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "agent/enforce/pins.h"
#include "base/cleanup.h"

static int count_record(void *count, void *record, _unused_ size_t size)
{
	*(uint64_t *)count += ((const struct kernel_event *)record)->type != EVENT_LATCHED;
	return 0;
}

/* Without the policy and the lookups, which died with the supervisor, they can only be counted. */
static uint64_t count_unread(const char *pins, uint32_t slot)
{
	_cleanup_close_ int rings = pin_open(pins, "rings"), ring = -1;
	struct ring_buffer *reader;
	uint64_t count = 0;
	uint32_t id;

	if (bpf_map_lookup_elem(rings, &slot, &id) == 0)
		ring = bpf_map_get_fd_by_id(id);
	reader = ring < 0 ? NULL : ring_buffer__new(ring, count_record, &count, NULL);
	if (reader)
		ring_buffer__consume(reader);
	ring_buffer__free(reader);
	return count;
}

struct remains remains_collect(const char *pins, uint32_t slot, uint64_t cgroup_id)
{
	_cleanup_close_ int sandboxes = pin_open(pins, "sandboxes");
	struct sandbox state;

	if (bpf_map_lookup_elem(sandboxes, &slot, &state) < 0 || state.cgroup_id != cgroup_id)
		return (struct remains){};
	return (struct remains){
		.events_lost = state.events_lost + count_unread(pins, slot),
		.violated = state.state == SANDBOX_LATCHED,
		.cause = state.cause.event,
	};
}
