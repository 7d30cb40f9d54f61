/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A small host in a private mount namespace: empty tmpfs mounts on /home, /opt and /mnt, a user,
 * and a workspace that is shown live.
 */
#pragma once

#include "agent/rootfs/rootfs.h"
#include "tests/unit/list.h"

#define HOME "/home/ada"
#define WORK HOME "/project"

extern struct rootfs_options site_options;
extern struct rootfs site_rootfs;
extern struct error site_error;

void site_create(void);
/* Runs a shell script on the host, which must succeed. */
void site_prepare(const char *script);
int site_try_build(void);
void site_build(void);
/* Whether a script succeeds inside the root, in the workspace, as the workload's host user. */
bool site_allows(const char *script);
const struct rootfs_object *site_object(const char *path, bool is_mask);
