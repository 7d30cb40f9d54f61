/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of an OCI config.json that every runtime gets. */
#pragma once

#include <jansson.h>

#include "plugins/plugin.h"

/* Starts init, without privilege, in a user namespace. NULL if the id is not valid UTF-8. */
json_t *config_new(const struct corpoclaw_spec *spec);
/* `options` is separated by commas. -EILSEQ for a path that is not UTF-8. */
int config_add_mount(json_t *config, const char *type, const char *source, const char *target,
                     const char *options);
/* A new namespace, or with `path` that one. */
void config_add_namespace(json_t *config, const char *type, const char *path);
