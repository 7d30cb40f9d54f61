/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/slot.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/sandbox/record.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"

#define SLOT_LAYER SLOT_MOUNTS "/layer"

uid_t slot_workload_id(void)
{
	return SANDBOX_FIRST_ID + (uid_t)getpid() * SANDBOX_IDS_EACH;
}

uid_t slot_resolver_id(void)
{
	return slot_workload_id() + SANDBOX_IDS_EACH - 1;
}

uid_t slot_relay_id(void)
{
	return slot_resolver_id() - 1;
}

static int enter_private_mounts(struct error *err)
{
	static const char *const folders[] = { SLOT_ROOTFS, SLOT_WORKSPACE, SLOT_PLUGIN,
		                               SLOT_LAYER };

	if ((mkdir(SLOT_MOUNTS, 0755) < 0 && errno != EEXIST) || unshare(CLONE_NEWNS) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("corpoclaw", SLOT_MOUNTS, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0)
		return error_errno(err, errno, "cannot make a private mount namespace");
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (mkdir(folders[i], 0755) < 0)
			return error_errno(err, errno, "cannot create %s", folders[i]);
	return 0;
}

static int write_record(struct slot *slot, struct error *err)
{
	int r;

	slot->record.pins = slot->plan->pins;
	slot->record.cgroups = slot->cgroup.paths;
	slot->record.n_cgroups = CGROUP_HIERARCHIES;
	slot->record.slot = slot->link.slot;
	slot->record.ifindex = slot->link.ifindex;
	r = record_write(slot->dir, &slot->record);
	return r < 0 ? error_errno(err, r, "cannot write to %s", slot->path) : 0;
}

int slot_resize_layer(struct slot *slot, uint64_t bytes, struct error *err)
{
	slot->record.layer_bytes = bytes;
	if (slot->layer && layer_size(slot->layer) == bytes && layer_is_writable(slot->layer))
		return 0;
	if (slot->layer)
		layer_destroy(TAKE_PTR(slot->layer));
	return layer_create(slot->plan->state_dir, slot->path, SLOT_LAYER, bytes, &slot->layer,
	                    err);
}

int slot_open(struct slot *slot, const Corpoclaw__Prepare *plan, struct error *err)
{
	_cleanup_(cgroup_free) struct cgroup home = {};

	*slot = (struct slot){
		.plan = message_copy(&plan->base),
		.path = xasprintf("%s/" SANDBOXES_FOLDER "/%s", plan->state_dir, plan->id),
		.link.netns_fd = -1,
		.resolver = RESOLVER_INIT,
		.record = CORPOCLAW__SANDBOX_RECORD__INIT,
	};
	cgroup_from_paths(plan->cgroups, plan->n_cgroups, &home);
	cgroup_child(&home, plan->id, &slot->cgroup);
	slot->dir = open(slot->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return slot->dir < 0 ? error_errno(err, errno, "cannot open %s", slot->path) : 0;
}

int slot_build(struct slot *slot, struct error *err)
{
	const Corpoclaw__Prepare *plan = slot->plan;

	return (plan->for_pod ? 0 : enter_private_mounts(err)) ?:
	       cgroup_create(&slot->cgroup, &slot->record.cgroup_id, err) ?:
	       net_link_create(&slot->link, err) ?:
	       write_record(slot, err) ?:
	       enforcer_create(plan->pins, &slot->link, slot->record.cgroup_id, &slot->enforcer, err) ?:
	       net_link_activate(&slot->link, err) ?:
	       resolver_listen(&slot->resolver, &slot->link, err) ?:
	       (plan->for_pod ? 0 : slot_resize_layer(slot, plan->layer_bytes ?: LAYER_DEFAULT_BYTES, err));
}

void slot_destroy(struct slot *slot, bool keep_layer)
{
	resolver_stop(&slot->resolver);
	if (slot->enforcer)
		enforcer_destroy(TAKE_PTR(slot->enforcer), &slot->link);
	else if (slot->link.netns_fd >= 0)
		net_link_destroy(&slot->link);
	foreign_link_close(&slot->pod_link);
	if (slot->layer && !keep_layer)
		layer_destroy(TAKE_PTR(slot->layer));
	cgroup_remove(&slot->cgroup);
	cgroup_free(&slot->cgroup);
	closep(&slot->dir);
	free(slot->path);
	message_free(slot->plan);
}
