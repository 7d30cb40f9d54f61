/* SPDX-License-Identifier: Apache-2.0 */
/* corpoclaw-enclave's own configuration. docs/enclave.md has the format. */
#pragma once

#include "agent/enclave/address.h"
#include "agent/secret/settings.h"
#include "base/buffer.h"
#include "base/strings.h"

struct enclave_settings {
	char *folder; /* of this program, and of the broker and the key client beside it */
	struct enclave_address address;
	bool takes_any_caller;
	unsigned int sandboxes;
	struct strings attester; /* a command; the nonce follows it */
	struct secret_sources secrets;
};

int enclave_settings_parse(const char *path, struct buffer *text, struct enclave_settings *out,
                           struct error *err);
void enclave_settings_free(struct enclave_settings *settings);
