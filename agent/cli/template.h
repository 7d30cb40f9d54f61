/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of `corpoclaw template` share. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "agent/cli/cli.h"
#include "base/error.h"

int command_template_build(int argc, char **argv);
int command_template_seal(int argc, char **argv);
int command_template_import(int argc, char **argv);
/* With the `name` of a template that was to change, an agent that runs logs the refusal. */
int template_require_root(const char *name, struct error *err);

/* The long name of the option with that letter. */
const char *template_option(const struct cli_parser *command, int letter);
/* In these two, an option that was not given is NULL. */
int template_read_machine(const char *cpus_given, const char *memory_given, uint32_t *cpus,
                          uint64_t *memory_bytes, struct error *err);
/* `type` is S_IFDIR or S_IFREG. The real path is never freed. */
int template_resolve(const char *option, const char *text, mode_t type, const char **path,
                     struct error *err);
