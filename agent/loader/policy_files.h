/* SPDX-License-Identifier: Apache-2.0 */
/* The policy compiler's loader for real files, opened with the caller's own rights. */
#pragma once

#include "policy-compiler/policy.h"

/* Also reads pipes and /dev/stdin. `context` is unused. */
int policy_files_read(void *context, const char *path, struct buffer *out);
void policy_files_list_profiles(const char *profile_dir, struct buffer *out);
/* Both of the above, with the profiles that came with this program. */
struct policy_loader policy_files_loader(void);
