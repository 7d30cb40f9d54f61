/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/buffer.h"

/*
 * Runs the program at argv[0] with no environment, and appends both of its outputs. `pass` lists
 * descriptors that it inherits. Returns its exit status, or -errno.
 */
int tool_run(const char *const *argv, const int *pass, size_t pass_count, struct buffer *output);
