/* SPDX-License-Identifier: Apache-2.0 */
/* What the keeper's files share. */
#pragma once

#include <stdint.h>

#include "cri/handlers.h"
#include "plugins/kata/keeper.h"

/* Kata has one set of names for all of containerd's namespaces. */
#define NAME_PREFIX "corpoclaw-"

struct container {
	const char *id; /* the sandbox's */
	const char *name;
	const struct handler *handler;
	const char *cgroup; /* as an OCI spec names it */
	const char *disk;
	uint64_t memory_bytes;
	uint64_t millicpus;
	int errors; /* a pipe, for what init says before it has its channel */
};

/* disk.c: an ext4 image of the two inits, in memory. Returns its descriptor. */
int disk_make(const char *lib_dir, const char *private_dir, struct error *err);

/* spec.c: the OCI config.json. The caller frees it. */
char *spec_make(const struct container *container);
/* The path by which another process opens this descriptor of ours. The caller frees it. */
char *spec_path_of(int fd);

/* task.c: containerd's containers and tasks, in a namespace of ours. */
/* Boots the machine, and returns the pid of its VMM. */
int task_create(const char *socket, const struct container *container, struct error *err);
int task_start(const char *socket, const char *name, struct error *err);
/* The exit status, or -EINTR once `interrupt` is readable. */
int task_wait(const char *socket, const char *name, int interrupt, struct error *err);
/* Ends and deletes whatever there is of it. */
int task_remove(const char *socket, const char *name, struct error *err);
/* Removes those whose keeper is gone, as after a power cut. */
void task_sweep(const char *socket);
