/* SPDX-License-Identifier: Apache-2.0 */
/* One sandbox's hold on the kernel: its slot in the shared maps, its own maps, and its latch. */
#pragma once

#include "agent/enforce/meters.h"
#include "agent/net/link.h"
#include "policy-compiler/policy.h"
#include "schemas/sandbox_maps.h"

struct rootfs_target;

enum own_map {
	OWN_FLOWS,
	OWN_ENDED_FLOWS,
	OWN_HELLO_CHUNKS,
	OWN_GRANTS,
	OWN_RING,
	OWN_FILES,
	OWN_MAP_COUNT,
};

struct enforcer {
	char *pins;
	struct sandbox *state; /* in the kernel's array, mapped */
	uint32_t slot;
	uint32_t ifindex;
	uint64_t cgroup_id;
	int own[OWN_MAP_COUNT];
	struct meter_book meters;
	int release_flows_fd;
	int mark_file_fd; /* negative without BPF LSM */
	bool has_tracepoints;
	const char *attachment; /* "tcx" or "clsact" */
};

/* Puts the filter on the link and the cgroup in the hooks' scope. Nothing passes until arm. */
int enforcer_create(const char *pins, const struct net_link *link, uint64_t cgroup_id,
                    struct enforcer **out, struct error *err);
int enforcer_arm(struct enforcer *enforcer, const struct policy *policy, struct error *err);
/* Lets the sandbox use `address` as the policy lets it use `name`. */
int enforcer_grant(struct enforcer *enforcer, const struct policy *policy, const char *name,
                   const struct address *address);
/*
 * Needs BPF LSM. The caller keeps the inode alive for as long as the sandbox lives. A mark on
 * `names` reaches the hooks only through enforcer_mark_names().
 */
int enforcer_mark_file(struct enforcer *enforcer, int fd, uint64_t names, struct file_mark mark);
/* The same for a path below the folder `anchor`, whatever is or comes to be there. */
int enforcer_mark_names(struct enforcer *enforcer, int anchor, const char *names,
                        struct file_mark mark);
/* Both, as far as the target has them. */
int enforcer_mark_target(struct enforcer *enforcer, const struct rootfs_target *target,
                         struct file_mark mark);

/* Deletes a flow, and has its conntrack entry follow. -ENOENT if it has just ended by itself. */
int enforcer_delete_flow(struct enforcer *enforcer, const struct flow_key *key);

/*
 * A change of policy, in three steps. Staging loads its maps and changes nothing. From the hold to
 * the swap, which takes `grants`, open flows go on and every packet that needs a decision is
 * dropped.
 */
int enforcer_stage(struct enforcer *enforcer, const struct policy *policy);
int enforcer_hold(struct enforcer *enforcer);
int enforcer_swap(struct enforcer *enforcer, const struct policy *policy, int grants,
                  uint64_t grace_ns);

/* Cuts the sandbox off. With a `cause` it counts as a violation. The first to latch wins. */
void enforcer_latch(struct enforcer *enforcer, const struct kernel_report *cause);
/* The same, and also where the sandbox was cut off without a cause before. */
void enforcer_blame(struct enforcer *enforcer, const struct kernel_report *cause);
/* The violation that latched the sandbox, or NULL. */
const struct kernel_report *enforcer_violation(const struct enforcer *enforcer);

/* Deletes the link too: the slot must be cleared before, and the link's entry after. */
void enforcer_destroy(struct enforcer *enforcer, struct net_link *link);
/* The same for a sandbox whose supervisor is gone. */
void enforcer_remove_orphan(const char *pins, uint32_t slot, int ifindex, uint64_t cgroup_id);

/* For good: from now on only rules with `stays_open` pass anything. */
static inline void enforcer_narrow(struct enforcer *enforcer)
{
	__atomic_store_n(&enforcer->state->narrowed, 1, __ATOMIC_SEQ_CST);
}

static inline bool enforcer_is_narrowed(const struct enforcer *enforcer)
{
	return __atomic_load_n(&enforcer->state->narrowed, __ATOMIC_ACQUIRE);
}

static inline bool enforcer_has_lsm(const struct enforcer *enforcer)
{
	return enforcer->mark_file_fd >= 0;
}
