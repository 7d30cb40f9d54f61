/* SPDX-License-Identifier: Apache-2.0 */
/* /proc/sys/net/ipv4/conf and its IPv6 twin, in the caller's network namespace. */
#pragma once

/* `interface` may also be "all" or "default". Returns the value, which is never negative here. */
int interface_sysctl_get(int family, const char *interface, const char *key);
int interface_sysctl_set(int family, const char *interface, const char *key, int value);
