/* SPDX-License-Identifier: Apache-2.0 */
/* The policy's path rules as this run's paths, and the watch on the masks that stand for them. */
#pragma once

#include "agent/enforce/enforcer.h"
#include "agent/rootfs/rootfs.h"
#include "base/strings.h"

/* Beside each entry of file_rules.denied. */
struct denial {
	const struct path_rule *rule;
	bool program; /* from exec.deny */
	enum action action;
};

struct file_rules {
	/* All absolute. */
	struct strings denied;
	struct strings read_only;
	struct strings toolchains;

	struct denial *denials;
	int watch_fd;  /* fanotify, or negative */
	ino_t *inodes; /* beside each of the root's objects, under fanotify */
};

int file_rules_expand(struct file_rules *rules, const struct policy *policy,
                      const struct identity *user, const char *home, const char *workspace,
                      struct error *err);
void file_rules_free(struct file_rules *rules);

/* The stand-in for BPF LSM. It sees only the masks, and needs the supervisor. False without it. */
bool file_watch_open(struct file_rules *rules);
/* Has BPF LSM, or else the open watch, look out for the root's objects. */
int file_watch_mark(struct file_rules *rules, const struct rootfs *rootfs,
                    struct enforcer *enforcer, struct error *err);
/*
 * Takes one open that waits on the watch, as the report that the LSM hook would have made. The open
 * fails, unless it is to be killed: then it is left waiting. -EAGAIN when there is none.
 */
int file_watch_next(const struct file_rules *rules, const struct rootfs *rootfs,
                    struct kernel_report *out);
