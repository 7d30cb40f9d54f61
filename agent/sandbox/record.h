/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's folder under STATE/sandboxes, and the record in it that lets any agent take over. */
#pragma once

#include "agent/workspace/workspace.h"
#include "schemas/supervisor.pb-c.h"

#define SANDBOXES_FOLDER "sandboxes"
#define SANDBOX_ID_LENGTH 12

/*
 * The host's user ids for sandboxes: above the ranges of useradd and systemd-nspawn, and below
 * systemd's for foreign files. A supervisor's process id picks its block, which is then unique even
 * among agents in other network namespaces.
 */
#define SANDBOX_FIRST_ID 0x70000000u
#define SANDBOX_IDS_EACH 4
#define SANDBOX_LAST_ID (SANDBOX_FIRST_ID + (SANDBOX_IDS_EACH << 22) - 1)

#define STATUS_OWN_FAILURE 125
#define STATUS_KILLED 137

/* The agent starts a supervisor with its listening socket on this descriptor. */
#define SUPERVISOR_LISTEN_FD 3

int record_write(int sandbox_dir, Corpoclaw__SandboxRecord *record);
/* NULL if there is none that this build can read. The caller frees it with message_free(). */
Corpoclaw__SandboxRecord *record_read(int sandbox_dir);

/* An event of that sandbox's, timed now, with no type yet. It borrows from `info`. */
Corpoclaw__Event record_event(const Corpoclaw__SandboxInfo *info);
/* The log's word for an enum reason. */
const char *reason_word(unsigned int reason);
Corpoclaw__WorkspaceOutcome workspace_message(const struct workspace_outcome *outcome);
