/* SPDX-License-Identifier: Apache-2.0 */
/* From the text of a guest's attestation to the record of a verdict. It runs in a confined child.
 */
#pragma once

#include "agent/keys/config.h"
#include "agent/keys/sessions.h"
#include "schemas/keys.pb-c.h"

struct key_examination {
	const struct key_config *config;
	const struct key_challenge *challenge;
	ProtobufCBinaryData attestation;
	/* NULL: each in turn, until it is fresh by the roots of one. */
	const struct key_resource *resource;
	const char *gpu_token; /* from the GPU verifier, or NULL */
	int64_t time;
};

/* The caller frees either with message_free(). */
Keys__Finding *key_examine(const struct key_examination *examination);
/* The record of a refusal that needed no evidence. */
Corpoclaw__Attestation *key_refusal(const char *resource, const char *reason, const char *detail);
