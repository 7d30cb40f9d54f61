/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The namespaces that a runtime starts in. It gets a /run of its own, where the sandbox's parts
 * have paths that are short enough for a socket and that the sandbox's ids can search.
 */
#pragma once

#include "base/error.h"
#include "plugins/plugin.h"

#define STAGE_ROOT "/run/root"
#define STAGE_BUNDLE "/run/bundle" /* the plugin's private folder */
#define STAGE_STATE STAGE_BUNDLE "/state"
#define STAGE_DEV "/run/dev" /* holds init */
#define STAGE_CGROUP "/run/cgroup"

/* Moves the calling process into a mount namespace of its own and into the sandbox's network. */
int stage_enter(const struct corpoclaw_spec *spec, struct error *err);
/* Binds one folder on another, made if missing, with these MOUNT_ATTR_* flags added. */
int stage_bind(const char *source, const char *target, unsigned int attributes, struct error *err);
