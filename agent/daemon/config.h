/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's settings. docs/agent.md has the file's format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "agent/daemon/config_log.h"
#include "agent/daemon/config_retention.h"
#include "agent/fleet/settings.h"
#include "agent/gpu/settings.h"
#include "agent/secret/settings.h"
#include "agent/ship/settings.h"
#include "agent/tenant/pods_config.h"
#include "agent/token/rights.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"
#include "evidence/hash.h"
#include "schemas/identity.pb-c.h"

#define CONFIG_DEFAULT_PATH "/etc/corpoclaw/agent.yaml"

struct config {
	char *path;           /* absolute; NULL for the default file */
	char *dns;            /* or NULL: the host's resolvers */
	char *group;          /* or NULL: every user may call */
	char *approvers;      /* a group; or NULL: a sandbox's owner answers its questions */
	char *default_tenant; /* or NULL: the caller's name */
	char *vm_kernel;      /* or NULL: the shipped one, or the host's */
	struct log_config log;
	struct retention_config retention;
	struct sink_list sinks;
	struct fleet_config fleet;
	struct tenancy tenancy;
	struct pods_config pods;
	struct secret_sources secrets;
	struct gpu_settings gpus;
	struct token_config tokens;
	Corpoclaw__IdentitySettings *identity;
	uint64_t drain_ms;
	uint64_t max_lag_ms;
	char *metrics_address;   /* or NULL */
	struct strings settings; /* see config_changes.h */
	struct hash digest;      /* of the file */
	uint64_t idle_ms;
	uint64_t sensor_patience_ms;
	uint64_t boot_patience_ms;
	uint64_t pool_bytes;
	uint64_t pool_grace_ms;
	unsigned int on_disk_full; /* Corpoclaw__DiskFull */
	unsigned int spare_slots;
	unsigned int sandboxes_per_user;
};

/*
 * `given` may be NULL for CORPOCLAW_CONFIG, or else the default file, which need not exist.
 * CORPOCLAW_DNS wins over each.
 */
int config_load(const char *given, struct config *out, struct error *err);
/* Empty text gives the defaults. */
int config_parse(const char *path, struct buffer *text, struct config *out, struct error *err);
void config_free(struct config *config);
