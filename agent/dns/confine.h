/* SPDX-License-Identifier: Apache-2.0 */
/* What the resolver's child gives up before it reads a byte from anyone. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Drops every descriptor but those listed, and all memory that is shared with the parent. */
int confine_shed_inheritance(const int *keep, size_t count);
/* Becomes `id` for good, and ties its life to `parent`. */
int confine_become(uid_t id, pid_t parent);
/* Does that, and keeps only the system calls that serving needs. */
int confine_process(uid_t id, pid_t parent);
