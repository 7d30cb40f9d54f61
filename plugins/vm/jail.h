/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where a VMM runs: as host_id + 1 with no capability, in the sandbox's network and `workload`
 * cgroup, with mount, PID, IPC and UTS namespaces of its own, under seccomp, in a root that holds
 * nothing but its own files. Once the jail is sealed, a VMM that opens anything else is killed.
 */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/strings.h"
#include "plugins/plugin.h"

enum jail_access {
	JAIL_READ,
	JAIL_WRITE,  /* a file, or a folder for files and sockets; the caller sees to its owner */
	JAIL_DEVICE, /* a node like the host's at `source`, for the VMM's id */
	/*
	 * A shared file that is mapped privately. Even an open for writing gives a read-only
	 * descriptor.
	 */
	JAIL_PRIVATE_MAPPING,
	JAIL_LINK, /* a symlink to `source`, to be read and never opened */
};

struct jail_file {
	const char *source; /* on the host; an entry without one is passed over */
	const char *name;   /* absolute, inside; only constants and numbers of ours */
	enum jail_access access;
};

/* A list that is not known in advance. It owns its texts, and is empty when zeroed. */
struct jail_files {
	struct jail_file *items;
	size_t count;
	struct strings texts;
};

/* Does nothing without a `source`. */
void jail_files_add(struct jail_files *files, const char *source, const char *name,
                    enum jail_access access);
void jail_files_free(struct jail_files *files);

struct jail_plan {
	const char *program; /* on the host, absolute; it and its libraries are shown to it */
	const char *const *argv;
	const struct jail_file *files;
	size_t file_count;
	const int *fds; /* become its descriptors from 3 on */
	size_t fd_count;
	/*
	 * For a VMM whose own jailer changes root and user: the folder, inside, that it changes to.
	 * `program` is then that jailer. It starts as root in the same jail, but a writable one,
	 * may not fork, and makes the JAIL_DEVICE nodes itself. The VMM's files are those in the
	 * folder.
	 */
	const char *jailer_root;
	uint64_t locked_bytes; /* what it may pin; 0 leaves the limit as it is */
};

struct jail {
	int pidfd;              /* readable once the VMM is gone */
	int log_fd;             /* what it prints, then zeros up to JAIL_LOG_SIZE */
	int alarm_fd;           /* readable when jail_take_alarm() has something */
	const char *mechanism;  /* what holds the VMM to its files, for the log */
	const char *limitation; /* or NULL */

	/* The rest is the jail's own. */
	const struct corpoclaw_spec *spec;
	int control_fd;
	bool has_lsm;
	int *own_fds; /* a marked inode has to stay alive */
	size_t own_count;
};

#define JAIL_INIT { .pidfd = -1, .log_fd = -1, .alarm_fd = -1, .control_fd = -1 }
#define JAIL_LOG_SIZE (1 << 20)

/* After a failure too, the jail needs jail_close(). */
int jail_start(struct jail *jail, const struct corpoclaw_spec *spec, const struct jail_plan *plan,
               struct error *err);
/* Call when the VMM has opened what it needs, and before its guest's first instruction. */
int jail_seal(struct jail *jail, struct error *err);
/* Never blocks. Whether the VMM was stopped for an open, and of what. */
bool jail_take_alarm(struct jail *jail, char path[static PATH_MAX]);
/* Gives `result` back. If it is a failure, adds the start of the log to `err`. */
int jail_explain(const struct jail *jail, int result, struct error *err);
/* Kills and reaps what is left. */
void jail_close(struct jail *jail);
