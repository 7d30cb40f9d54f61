/* SPDX-License-Identifier: Apache-2.0 */
/* Where an enclave listens: "vsock:CID:PORT" or "unix:PATH". */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/vm_sockets.h>

#include "base/error.h"

struct enclave_address {
	union {
		struct sockaddr any;
		struct sockaddr_vm vsock;
		struct sockaddr_un path;
	};
	socklen_t size;
};

/* To listen, the CID may be "any". */
int enclave_address_parse(const char *text, bool listens, struct enclave_address *out,
                          struct error *err);
/* These return the socket. Only root can call from a low port, or open the listener's path. */
int enclave_connect(const struct enclave_address *address);
int enclave_listen(const struct enclave_address *address);
bool enclave_caller_is_root(const struct enclave_address *caller);
