/* SPDX-License-Identifier: Apache-2.0 */
/* Git's smart HTTP, held to a rule's `git`. docs/git.md has the rules. */
#pragma once

#include "agent/broker/proxy/exchange.h"

extern const struct inspector git_push_inspector;
/* For all else that a server might take for git's. It comes after the other. */
extern const struct inspector git_inspector;
