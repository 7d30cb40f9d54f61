/* SPDX-License-Identifier: Apache-2.0 */
/* The programs that hook a task's calls, for a host's agent and for a guest's sensor. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

/* Each attaches them for the tasks under that cgroup, and pins them in options->pin_root_path. */
int hooks_load_lsm(const struct bpf_object_open_opts *options, int cgroup_fd, struct error *err);
int hooks_load_tracepoints(const struct bpf_object_open_opts *options, int cgroup_fd,
                           struct error *err);
/*
 * For a pod, after the tracepoints. It slows each call on the host while any `watcher`, which is a
 * sandbox's cgroup_id, is left, whatever becomes of this process.
 */
int hooks_watch_module_calls(const char *pins, uint64_t watcher, struct error *err);
void hooks_unwatch_module_calls(const char *pins, uint64_t watcher);

/* Their object files. */
const void *hooks_lsm_bytes(size_t *size);
const void *hooks_tracepoint_bytes(size_t *size);
