/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdbool.h>

#include "agent/cli/cli.h"

int command_log_verify_kafka(int argc, char **argv);

/* The report of sinks/fleet.h, for people. Nothing in it is trusted. */
void cli_print_fleet(const json_t *report, bool silence_was_limited);
