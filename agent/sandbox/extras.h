/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor puts into its sandbox of its own accord: variables, and small files. */
#pragma once

#include "agent/model/show.h"
#include "agent/rootfs/rootfs.h"
#include "base/strings.h"

#define INSIDE_PATH ROOTFS_OWN_FOLDER "/bin/corpoclaw"

struct supervisor;

struct extras {
	struct strings variables; /* "NAME=value" */
	struct rootfs_file *files;
	size_t file_count;
	struct shown_models models; /* among the files */
	bool has_program;
	char *authority; /* PEM, to be trusted beside the system's roots; or NULL */
};

/* It replaces whatever the image, the policy or the caller gives that name. */
void supervisor_add_variable(struct supervisor *supervisor, const char *name, const char *value);
bool supervisor_has_added_variable(const struct supervisor *supervisor, const char *name);
/* These two count until the root is built. The file is ROOTFS_OWN_FOLDER/name, and read-only. */
void supervisor_add_file(struct supervisor *supervisor, const char *name, const void *data,
                         size_t size, mode_t mode);
/* The same for a file of the host's, which is not copied. Takes `host_path`. */
void supervisor_add_host_file(struct supervisor *supervisor, const char *name, char *host_path);
/* The `corpoclaw` of agent/cli/inside, at INSIDE_PATH and on the PATH. */
int supervisor_add_inside_program(struct supervisor *supervisor, struct error *err);
bool supervisor_may_run_inside_program(const struct supervisor *supervisor);
/* Takes the PEM. */
void supervisor_add_authority(struct supervisor *supervisor, char *authority);
