/* SPDX-License-Identifier: Apache-2.0 */
/* What lets `ssh` in a sandbox use a key of the broker's, with no settings. */
#pragma once

#include "base/error.h"

#define SSH_SOCKET_VARIABLE "SSH_AUTH_SOCK"
#define SSH_SOCKET_PATH "/tmp/.corpoclaw-ssh-agent"

struct supervisor;

/* Before the root is built. Does nothing unless a rule has `broker.ssh`. */
int supervisor_set_up_ssh(struct supervisor *supervisor, struct error *err);
