/* SPDX-License-Identifier: Apache-2.0 */
/* What the host and the enclave agree on, besides schemas/enclave.proto. */
#pragma once

#include <openssl/sha.h>
#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

#define ENCLAVE_PROTOCOL 1
#define ENCLAVE_CHALLENGE_SIZE 32
#define ENCLAVE_NONCE_SIZE SHA384_DIGEST_LENGTH

/*
 * The evidence vouches for the authority that the sandbox trusts. The host chooses the challenge,
 * so a fixed start keeps it from getting evidence that a key broker would take for its own.
 */
static inline void enclave_make_nonce(ProtobufCBinaryData challenge, const char *authority,
                                      struct buffer *input, uint8_t nonce[ENCLAVE_NONCE_SIZE])
{
	buffer_printf(input, "corpoclaw enclave 1\n");
	buffer_append(input, challenge.data, challenge.len);
	buffer_printf(input, "%s", authority);
	SHA384((uint8_t *)input->data, input->size, nonce);
}
