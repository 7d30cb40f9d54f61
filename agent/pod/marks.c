/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A container's marks for BPF LSM. They name inodes by address, so we hold each open; and they go
 * when the container does, since what we hold would keep its volumes from being detached.
 */
#include <bpf/bpf.h>
#include <sys/random.h>

#include "agent/pod/pod.h"
#include "base/alloc.h"

/* In place of a path's hash, on a mark that says nothing. Its key tells the inode's address. */
#define PROBE UINT64_MAX

/* Reports name an entry of supervisor->rootfs, which outlasts the containers. */
static size_t describe(struct rootfs *all, const struct rootfs_target *target)
{
	for (size_t i = 0; i < all->target_count; i++)
		if (all->targets[i].list == target->list &&
		    all->targets[i].index == target->index &&
		    !strcmp(all->targets[i].path, target->path))
			return i;
	*ARRAY_PUSH(all->targets, all->target_count) = (struct rootfs_target){
		.list = target->list,
		.index = target->index,
		.path = xstrdup(target->path),
		.fd = -1,
		.anchor = -1,
	};
	return all->target_count - 1;
}

static struct file_key *list_keys(int marks, size_t *count)
{
	struct file_key *keys = NULL, key;

	while (!bpf_map_get_next_key(marks, *count ? &keys[*count - 1] : NULL, &key))
		*ARRAY_PUSH(keys, *count) = key;
	return keys;
}

static int compare_inodes(const void *one, const void *other)
{
	const uint64_t *a = one, *b = other;

	return (*a > *b) - (*a < *b);
}

static void collect_probes(int marks, struct container *container)
{
	size_t count = 0;
	_cleanup_free_ struct file_key *keys = list_keys(marks, &count);

	for (size_t i = 0; i < count; i++) {
		if (keys[i].names != PROBE)
			continue;
		*ARRAY_PUSH(container->inodes, container->inode_count) = keys[i].inode;
		bpf_map_delete_elem(marks, &keys[i]);
	}
	if (container->inode_count)
		qsort(container->inodes, container->inode_count, sizeof(uint64_t), compare_inodes);
}

static int probe(struct enforcer *enforcer, int fd)
{
	return fd < 0 ? 0 : enforcer_mark_file(enforcer, fd, PROBE, (struct file_mark){});
}

int pod_mark_targets(struct supervisor *supervisor, struct container *container, struct error *err)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;
	struct sandbox *state = enforcer->state;
	int r = 0;

	if (!state->names_seed && getrandom(&state->names_seed, sizeof(state->names_seed), 0) < 0)
		return error_errno(err, errno, "cannot get random bytes");
	for (size_t i = 0; !r && i < container->guarded.target_count; i++) {
		const struct rootfs_target *target = &container->guarded.targets[i];
		struct file_mark mark = file_mark_of_target(&supervisor->files, &supervisor->rootfs,
		                                            describe(&supervisor->rootfs, target));

		r = probe(enforcer, target->fd) ?: probe(enforcer, target->anchor) ?:
		    enforcer_mark_target(enforcer, target, mark);
		if (r < 0)
			error_errno(err, r, "cannot guard %s", target->path);
		state->has_marked_files |= mark.reason != REASON_NONE;
	}
	collect_probes(enforcer->own[OWN_FILES], container);
	if (supervisor->files.programs.count)
		state->unlisted_action = supervisor->first_policy->exec_action;
	return r;
}

static bool holds(const struct container *container, uint64_t inode)
{
	return container->inode_count && bsearch(&inode, container->inodes, container->inode_count,
	                                         sizeof(inode), compare_inodes);
}

void pod_unmark_targets(struct supervisor *supervisor, struct container *container)
{
	int marks = supervisor->slot.enforcer->own[OWN_FILES];
	const struct pod *pod = supervisor->pod;
	size_t count = 0;
	_cleanup_free_ struct file_key *keys =
		container->inode_count ? list_keys(marks, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		bool shared = false;

		for (size_t other = 0; other < pod->container_count; other++)
			shared |= pod->containers[other] != container &&
			          holds(pod->containers[other], keys[i].inode);
		if (!shared)
			bpf_map_delete_elem(marks, &keys[i]);
	}
	free(TAKE_PTR(container->inodes));
	container->inode_count = 0;
	rootfs_free_targets(&container->guarded);
	container->guarded = (struct rootfs){};
}
