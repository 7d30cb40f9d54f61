/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The root process of one sandbox in the enclave. It starts the broker and the warden, fetches
 * secrets and evidence for the warden, and reads nothing from the host.
 */
#pragma once

#include "agent/broker/enclave/settings.h"
#include "agent/enclave/protocol.h"

/* From the warden. The first two are answered with a Delivery that is `asked_for`. */
struct errand {
	enum {
		ERRAND_FETCH, /* and keep it fresh */
		ERRAND_ATTEST,
		ERRAND_FORGET,
		ERRAND_DOUBT, /* an upstream has refused it */
	} kind;
	uint32_t index;
	uint8_t nonce[ENCLAVE_NONCE_SIZE];
};

/* Takes the connection from the host. Returns when the sandbox's part here is over. */
int steward_run(const struct enclave_settings *given, int host);
