/* SPDX-License-Identifier: Apache-2.0 */
/* Gets evidence inside a confidential guest or an enclave. */
#pragma once

#include "keys/devices.h"

struct key_attester {
	Attest__Platform platform; /* unspecified: whichever it is */
	const char *program;       /* NULL: the hardware. Else it prints a packed Evidence */
};

/* Sets the platform from the hardware, unless there is a program. */
int key_attester_detect(struct key_attester *attester, struct error *err);
/* The nonce has KEY_NONCE_MAX bytes at most. NULL on failure. */
Attest__Evidence *key_attester_collect(struct key_attester *attester, ProtobufCBinaryData nonce,
                                       struct error *err);
/* Runs `program NONCE`, with the nonce in hex, and appends what it prints. */
int key_attester_run(const char *program, ProtobufCBinaryData nonce, struct buffer *out,
                     struct error *err);
