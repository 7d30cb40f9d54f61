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
	struct strings programs; /* exec.allow */

	struct denial *denials;
	const struct path_rule **read_only_rules; /* beside read_only */
	int watch_fd;                             /* fanotify, or negative */
	ino_t *inodes; /* beside each of the root's objects, under fanotify */
};

/* A `~` stands for each of `homes`, which ends with NULL. Empty and repeated ones are passed over.
 */
int file_rules_expand(struct file_rules *rules, const struct policy *policy,
                      const struct identity *user, const char *const *homes, const char *workspace,
                      struct error *err);
/* Adds the paths that one more rule stands for. */
void file_rules_expand_one(const struct path_rule *rule, const struct identity *user,
                           const char *const *homes, const char *workspace, struct strings *out);
void file_rules_free(struct file_rules *rules);

/*
 * A report names one of the root's objects, or past those one of its targets. These borrow, and
 * give NULL where no one entry of the policy decided.
 */
const struct path_rule *file_rules_rule_of(const struct file_rules *rules,
                                           const struct rootfs *rootfs,
                                           const struct kernel_report *report);
const char *file_rules_path_of(const struct rootfs *rootfs, const struct kernel_report *report);
/* The policy's key that a report comes from, and what was tried: "open", "exec", "load", "change".
 */
const char *file_report_key(const struct kernel_report *report);
const char *file_report_operation(const struct kernel_report *report);

/* file_marks.c */
struct file_mark file_mark_of_object(const struct file_rules *rules, const struct rootfs *rootfs,
                                     size_t object);
struct file_mark file_mark_of_target(const struct file_rules *rules, const struct rootfs *rootfs,
                                     size_t index);
struct file_mark file_mark_of_denial(const struct denial *denial, size_t object);
/* Hands the rules to BPF LSM. `stores` are our own folders of files that the sandbox is shown. */
int file_marks_install(const struct file_rules *rules, const struct rootfs *rootfs,
                       const char *init, const char *const *stores, struct enforcer *enforcer,
                       struct error *err);

/* file_watch.c: the stand-in for BPF LSM. It sees only the masks, and needs the supervisor. False
 * without it. */
bool file_watch_open(struct file_rules *rules);
int file_watch_mark(struct file_rules *rules, const struct rootfs *rootfs, struct error *err);
/*
 * Takes one open that waits on the watch, as the report that the LSM hook would have made. The open
 * fails, unless it is to be killed: then it is left waiting. -EAGAIN when there is none.
 */
int file_watch_next(const struct file_rules *rules, const struct rootfs *rootfs,
                    struct kernel_report *out);
