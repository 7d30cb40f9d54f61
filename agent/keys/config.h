/* SPDX-License-Identifier: Apache-2.0 */
/* The key broker's configuration: schemas/keys.schema.json. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"
#include "evidence/hash.h"
#include "schemas/attestation.pb-c.h"

#define KEY_LISTENERS_MAX 8
#define KEY_RESOURCES_MAX 64

struct key_resource {
	char *name;
	char *file;
	char *tenant; /* or "" */
	Attest__Reference *reference;
};

struct key_config {
	struct hash digest;
	struct strings listeners;
	char *certificate;
	char *key;
	ProtobufCBinaryData *collateral;
	size_t collateral_count;
	struct strings gpu_verifier; /* a command, or empty */
	struct key_resource *resources;
	size_t resource_count;
	uint64_t challenge_ms;
	uint64_t session_ms;
	uint64_t requests_per_minute;
};

/* Errors start with FILE:LINE:COLUMN. Free `out` after a failure too. */
int key_config_load(const char *path, struct key_config *out, struct error *err);
void key_config_free(struct key_config *config);
const struct key_resource *key_config_find(const struct key_config *config, const char *name);
/* Whoever can change the configuration, or swap a secret's file, can have any file of this host's.
 */
int key_config_check_trust(const char *path, struct error *err);
/* Opens a resource's file, or the TLS key, if it is fit to be one. */
int key_config_open_secret(const char *path, struct error *err);
