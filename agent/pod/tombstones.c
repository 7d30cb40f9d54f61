/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/tombstones.h"

#include "agent/fleet/order.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "evidence/event_time.h"

#define FOLDER "tombstones"
#define VERSION 1

static int compare_age(const void *left, const void *right)
{
	const Corpoclaw__Tombstone *one = *(void *const *)left, *other = *(void *const *)right;

	return (one->killed_ns > other->killed_ns) - (one->killed_ns < other->killed_ns);
}

/* Fields are only added, so one that a later build wrote counts too. */
int tombstones_list(const char *state_dir, struct shelf *out, struct error *err)
{
	int r = shelf_read(state_dir, FOLDER, &corpoclaw__tombstone__descriptor, out);

	if (r < 0)
		return error_errno(err, r, "cannot read %s/" FOLDER, state_dir);
	if (out->count)
		qsort((void *)out->items, out->count, sizeof(*out->items), compare_age);
	return 0;
}

static void prune(const char *state_dir, const char *tenant)
{
	_cleanup_(shelf_free) struct shelf all = {};
	size_t kept = 0, of_tenant = 0;

	tombstones_list(state_dir, &all, NULL);
	for (size_t i = all.count; i--;) {
		const Corpoclaw__Tombstone *stone = all.items[i];

		if ((!strcmp(stone->tenant, tenant) && ++of_tenant > TOMBSTONES_PER_TENANT) ||
		    ++kept > TOMBSTONES_MAX)
			shelf_remove(state_dir, FOLDER, stone->sandbox);
	}
}

int tombstones_add(const char *state_dir, const Corpoclaw__SandboxRecord *record,
                   const Corpoclaw__SandboxInfo *info, const char *reason, bool for_controller)
{
	const Corpoclaw__PodFacts *pod = record->pod->attachment->pod;
	Corpoclaw__Tombstone stone = CORPOCLAW__TOMBSTONE__INIT;
	int r;

	stone.version = VERSION;
	stone.pod_uid = pod->uid;
	stone.owner_uid = for_controller ? pod->owner_uid : "";
	stone.policy_digest = info->policy_digest;
	stone.pod = pod->name;
	stone.namespace_ = pod->pod_namespace;
	stone.tenant = info->tenant;
	stone.task = info->task;
	stone.sandbox = info->sandbox;
	stone.reason = (char *)reason;
	stone.killed_ns = clock_ns(CLOCK_REALTIME);
	r = shelf_put(state_dir, FOLDER, info->sandbox, &stone.base);
	prune(state_dir, info->tenant);
	return r;
}

static bool is_same(const char *one, const char *other)
{
	return *one && !strcmp(one, other);
}

int tombstones_check(const char *state_dir, const Corpoclaw__SandboxRecord *record,
                     const Corpoclaw__SandboxInfo *info, struct error *err)
{
	const Corpoclaw__PodFacts *pod = record->pod->attachment->pod;
	_cleanup_(shelf_free) struct shelf all = {};
	int r = tombstones_list(state_dir, &all, err);

	for (size_t i = all.count; !r && i--;) {
		const Corpoclaw__Tombstone *stone = all.items[i];
		bool itself = is_same(stone->pod_uid, pod->uid);

		/* A pod can name any owner, so that counts only among its neighbours. */
		if (strcmp(stone->policy_digest, info->policy_digest) != 0 ||
		    strcmp(stone->namespace_, pod->pod_namespace) != 0 ||
		    strcmp(stone->tenant, info->tenant) != 0 ||
		    !(itself || is_same(stone->owner_uid, pod->owner_uid)))
			continue;
		r = error_set(
			err, EPERM,
			"%s%s%s was killed at %s (%s), and the policy has not changed; see "
			"`corpoclaw events --sandbox %s`, and to let it start, `corpoclaw pod "
			"lift %s`",
			itself ? "this pod" : "the pod ", itself ? "" : stone->pod,
			itself ? "" : " of the same controller",
			event_time_format(stone->killed_ns, 0).text, stone->reason, stone->sandbox,
			stone->sandbox);
	}
	return r;
}

static bool is_named(const Corpoclaw__Tombstone *stone, const char *name)
{
	_cleanup_free_ char *pod = xasprintf("%s/%s", stone->namespace_, stone->pod);

	return is_same(name, pod) || is_same(name, stone->sandbox) ||
	       is_same(name, stone->pod_uid) || is_same(name, stone->owner_uid);
}

int tombstones_lift(const char *state_dir, const Corpoclaw__LiftRequest *request, struct shelf *out,
                    struct error *err)
{
	_cleanup_(shelf_free) struct shelf all = {};
	int r = tombstones_list(state_dir, &all, err);

	for (size_t i = 0; !r && i < all.count; i++) {
		const Corpoclaw__Tombstone *stone = all.items[i];

		if (!request->all && !is_named(stone, request->name))
			continue;
		r = shelf_remove(state_dir, FOLDER, stone->sandbox);
		if (r < 0)
			return error_errno(err, r, "cannot lift the tombstone %s", stone->sandbox);
		*ARRAY_PUSH(out->items, out->count) = TAKE_PTR(all.items[i]);
	}
	return r;
}

size_t tombstones_lift_kills(const char *state_dir, const struct order_target *target)
{
	_cleanup_(shelf_free) struct shelf all = {};
	size_t count = 0;

	tombstones_list(state_dir, &all, NULL);
	for (size_t i = 0; i < all.count; i++) {
		const Corpoclaw__Tombstone *stone = all.items[i];

		if (!strcmp(stone->reason, "operator") &&
		    target_covers(target, stone->tenant, stone->task))
			count += shelf_remove(state_dir, FOLDER, stone->sandbox) == 0;
	}
	return count;
}
