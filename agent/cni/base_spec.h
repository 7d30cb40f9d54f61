/* SPDX-License-Identifier: Apache-2.0 */
/* Our hook in a base_runtime_spec, from which containerd makes each container's config.json. */
#pragma once

#include "agent/cni/call.h"

#define HOOK_NAME "corpoclaw-hook"

/* The hook's entry, on one line. The caller frees it. NULL if a path is not UTF-8. */
char *base_spec_entry(const char *program, const struct cni_settings *settings);

/* Whether the file has the hook, and its program is there. -ESRCH if not, or if `path` is empty. */
int base_spec_check(const char *path, struct error *err);

/*
 * With `kata` it is a createContainer hook too: Kata's Rust runtime runs no other on the host
 * before a container starts. runc would run that one inside the container's namespaces.
 */
int base_spec_add(const char *path, struct buffer *text, const char *entry, bool kata,
                  struct error *err);
int base_spec_remove(const char *path, struct buffer *text, struct error *err);
/* Turns what `ctr oci spec` prints into what containerd uses where no base is set. */
int base_spec_from_default(struct buffer *text, struct error *err);
