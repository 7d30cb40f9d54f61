/* SPDX-License-Identifier: Apache-2.0 */
/* Picking one image from a list, by its name and by this machine's platform. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"

/* From an OCI index's `manifests` or a `docker save` list. The result is borrowed from it. */
int choice_pick(json_t *list, const char *name, json_t **picked, struct error *err);
/* Whether a descriptor's `platform`, or a config, runs here or does not say. */
bool choice_runs_here(const json_t *platform);
const char *choice_architecture(void);
