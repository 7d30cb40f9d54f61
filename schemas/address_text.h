/* SPDX-License-Identifier: Apache-2.0 */
/* Addresses as people write them. User space only. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

#include "schemas/address.h"

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

static inline struct address_text address_format(const struct address *address)
{
	struct address_text out;

	if (address_is_ipv4(address))
		inet_ntop(AF_INET, &address->words[3], out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, address, out.text, sizeof(out.text));
	return out;
}

static inline bool address_parse(const char *text, struct address *out)
{
	__be32 ipv4;

	if (inet_pton(AF_INET, text, &ipv4) != 1)
		return inet_pton(AF_INET6, text, out) == 1;
	*out = address_from_ipv4(ipv4);
	return true;
}
