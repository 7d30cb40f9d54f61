/* SPDX-License-Identifier: Apache-2.0 */
/* Where a key broker listens, or a guest reaches it. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

struct key_address {
	struct sockaddr_storage storage;
	socklen_t size;
};

/* "IPV4:PORT", "[IPV6]:PORT", "unix:PATH", "vsock:CID:PORT", or "vsock:PORT" for any CID. */
int key_address_parse(const char *text, struct key_address *out, struct error *err);
