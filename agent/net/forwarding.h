/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Forwarding that we borrow: switched on for sandboxes on a host that had it off, and switched off
 * again afterwards, unless someone else has asked for it in the meantime.
 */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>

struct interface_name {
	char text[IFNAMSIZ];
};

struct forwarding {
	int family; /* AF_INET or AF_INET6 */
	bool borrowed;
	struct interface_name *kept; /* owned; these forwarded before, and "default" may be one */
	size_t kept_count;
};

void forwarding_keep(struct forwarding *forwarding, const char *interface);
/* Adds what another record of the same loan says; an interface stays kept only if both agree. */
void forwarding_merge(struct forwarding *forwarding, const struct forwarding *other);
void forwarding_forget(struct forwarding *forwarding);

/* Starts or ends the loan as the host's sysctls call for, and changes none. True if it did. */
bool forwarding_review(struct forwarding *forwarding);
/* Whether a loan has yet to be put into effect by forwarding_enable(). */
bool forwarding_is_pending(const struct forwarding *forwarding);
int forwarding_enable(const struct forwarding *forwarding);
int forwarding_restore(const struct forwarding *forwarding);
