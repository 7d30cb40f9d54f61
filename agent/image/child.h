/* SPDX-License-Identifier: Apache-2.0 */
/* A program that is run to its end, with both of its outputs kept. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct image_child {
	pid_t pid;
	int output, complaints;
};

/*
 * As fork(): 0 in the child, which has `folder` as its working directory, its standard streams set
 * up and no signal blocked. `passed` become its descriptors 3 and 4, or are -1.
 */
int image_child_fork(struct image_child *child, int folder, const int passed[2], struct error *err);
/* For the child. */
_Noreturn void image_child_fail(const char *action);
/* Waits. When the child failed, its own words become the error. */
int image_child_finish(struct image_child *child, const char *name, struct buffer *output,
                       struct error *err);
