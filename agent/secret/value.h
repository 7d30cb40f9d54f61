/* SPDX-License-Identifier: Apache-2.0 */
/* From what a file holds or a command prints to the secret in it. No error quotes any of that. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define SECRET_INPUT_MAX (1u << 20)
#define SECRET_HEADER_MAX (16u << 10)
#define SECRET_TEXT_MAX (64u << 10)

enum secret_form {
	SECRET_FOR_HEADER,
	SECRET_TEXT,    /* lines; each ends with a bare newline */
	SECRET_SSH_KEY, /* such a text, which has to be a key that the broker can sign with */
	SECRET_ROOTS,   /* certificates in PEM, which are no secret but are fetched like one */
	SECRET_BYTES,   /* anything, as it is: an enclave's evidence */
};

struct secret_value {
	struct buffer text;
	uint64_t expires_ns; /* since the epoch; 0 for never */
};

/* With a `field`, the input is JSON, and may say when the value expires. */
int secret_value_parse(const char *input, size_t size, const char *field, enum secret_form form,
                       uint64_t now_ns, struct secret_value *out, struct error *err);
