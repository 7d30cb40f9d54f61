/* SPDX-License-Identifier: Apache-2.0 */
/* The commands of a fleet's operator. */
#pragma once

#include "agent/fleet/rollout.h"

int command_bundle_build(int argc, char **argv);
int command_bundle_promote(int argc, char **argv);
int command_bundle_rollback(int argc, char **argv);
int command_bundle_status(int argc, char **argv);

/* As rollout_read(), and -ENOENT if there is no such file. */
int cli_read_bundle(const char *path, const struct signed_by *by, struct rollout *out,
                    struct error *err);
void cli_print_bundle(const struct rollout *rollout, bool json);

int command_kill_fleet(int argc, char **argv);
