/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's open questions, kept in its folder so that any agent can list them. */
#pragma once

#include "schemas/api.pb-c.h"

/* The events are those of the log, with the state "pending". */
int question_file_write(int sandbox_dir, Corpoclaw__Event **events, size_t count);
/* NULL if there is none. The caller frees it with message_free(). */
Corpoclaw__ApprovalList *question_file_read(int sandbox_dir);
