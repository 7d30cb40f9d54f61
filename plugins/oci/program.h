/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the host's programs, and reading what they had to say. */
#pragma once

#include "base/buffer.h"

/* Looks in PATH, then in the system's folders. The caller frees the real path; NULL if absent. */
char *program_find(const char *name);
/* Runs argv[0] and appends what it prints, 64 KiB at most. -EIO if it fails or is silent. */
int program_ask(const char *const *argv, struct buffer *out);
/* Appends the start of a log as one line of escaped text, nothing if the log is blank. */
void program_summarise_log(int log, struct buffer *out);
