/* SPDX-License-Identifier: Apache-2.0 */
/*
 * IPv4 forwards by the interface that a packet came in on, so ip_forward stays off, and shows when
 * someone else wants forwarding. IPv6 has only the global switch; there each interface's own
 * setting stays off, which keeps it a host that hears routers, and "default" is the sign.
 */
#include "agent/net/forwarding.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/net/link.h"
#include "agent/net/sysctl.h"
#include "agent/net/uplink.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define ACCEPT_RA_ALWAYS 2

/* "default" first, so that an interface made meanwhile gets the new value; no sandbox links. */
static size_t list_interfaces(struct interface_name **out)
{
	struct if_nameindex *all = if_nameindex();
	struct interface_name *names = NULL;
	size_t count = 0;

	*ARRAY_PUSH(names, count) = (struct interface_name){ "default" };
	for (const struct if_nameindex *one = all; one && one->if_name; one++)
		if (!text_starts_with(one->if_name, NET_LINK_PREFIX))
			snprintf(ARRAY_PUSH(names, count)->text, IFNAMSIZ, "%s", one->if_name);
	if (all)
		if_freenameindex(all);
	*out = names;
	return count;
}

static bool is_on(int family, const char *interface)
{
	return interface_sysctl_get(family, interface, "forwarding") > 0;
}

static bool is_kept(const struct forwarding *forwarding, const char *interface)
{
	for (size_t i = 0; i < forwarding->kept_count; i++)
		if (!strcmp(forwarding->kept[i].text, interface))
			return true;
	return false;
}

void forwarding_keep(struct forwarding *forwarding, const char *interface)
{
	snprintf(ARRAY_PUSH(forwarding->kept, forwarding->kept_count)->text, IFNAMSIZ, "%s",
	         interface);
}

void forwarding_forget(struct forwarding *forwarding)
{
	free(forwarding->kept);
	*forwarding = (struct forwarding){ .family = forwarding->family };
}

void forwarding_merge(struct forwarding *forwarding, const struct forwarding *other)
{
	struct forwarding merged = { .family = forwarding->family, .borrowed = true };

	if (!other->borrowed)
		return;
	for (size_t i = 0; i < other->kept_count; i++)
		if (!forwarding->borrowed || is_kept(forwarding, other->kept[i].text))
			forwarding_keep(&merged, other->kept[i].text);
	forwarding_forget(forwarding);
	*forwarding = merged;
}

static bool is_wanted_by_another(const struct forwarding *forwarding)
{
	if (!is_on(forwarding->family, "all"))
		return false;
	return forwarding->family == AF_INET ||
	       (is_on(AF_INET6, "default") && !is_kept(forwarding, "default"));
}

static bool forwards_by_itself(int family, const char *interface)
{
	if (family == AF_INET || !strcmp(interface, "default"))
		return is_on(family, interface);
	return interface_sysctl_get(family, interface, "force_forwarding") > 0; /* Linux 6.17 */
}

bool forwarding_review(struct forwarding *forwarding)
{
	_cleanup_free_ struct interface_name *names = NULL;
	size_t count;

	if (forwarding->borrowed) {
		if (!is_wanted_by_another(forwarding))
			return false;
		forwarding_forget(forwarding);
		return true;
	}
	if (is_on(forwarding->family, "all") ||
	    (forwarding->family == AF_INET6 && !uplink_has_ipv6()))
		return false;
	forwarding->borrowed = true;
	count = list_interfaces(&names);
	for (size_t i = 0; i < count; i++)
		if (forwards_by_itself(forwarding->family, names[i].text))
			forwarding_keep(forwarding, names[i].text);
	return true;
}

bool forwarding_is_pending(const struct forwarding *forwarding)
{
	return forwarding->borrowed &&
	       !is_on(forwarding->family, forwarding->family == AF_INET ? "default" : "all");
}

static int switch_ipv4(const struct forwarding *forwarding, bool on)
{
	_cleanup_free_ struct interface_name *names = NULL;
	size_t count = list_interfaces(&names);

	for (size_t i = 0; i < count; i++) {
		int r = interface_sysctl_set(AF_INET, names[i].text, "forwarding",
		                             on || is_kept(forwarding, names[i].text));

		if (r < 0 && r != -ENOENT)
			return r;
	}
	return 0;
}

/*
 * The global switch overwrites each interface's settings, and drops the routes that routers
 * advertised unless accept_ra is 2 at that moment. So set that first, then put everything back.
 */
static int switch_ipv6_alone(bool on)
{
	static const char *const keys[] = { "forwarding", "force_forwarding", "accept_ra" };
	_cleanup_free_ struct interface_name *names = NULL;
	size_t count = list_interfaces(&names);
	_cleanup_free_ int(*before)[ARRAY_SIZE(keys)] = xcalloc(count, sizeof(*before));
	int r;

	for (size_t i = 0; i < count; i++) {
		for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
			before[i][key] = interface_sysctl_get(AF_INET6, names[i].text, keys[key]);
		/* Loopback follows the switch: the filter asks for routes through it. */
		if (!strcmp(names[i].text, "lo"))
			before[i][0] = on;
		if (interface_sysctl_get(AF_INET6, names[i].text, "accept_ra") == 1)
			interface_sysctl_set(AF_INET6, names[i].text, "accept_ra",
			                     ACCEPT_RA_ALWAYS);
	}
	r = interface_sysctl_set(AF_INET6, "all", "forwarding", on);
	for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
		for (size_t i = 0; i < count; i++)
			if (before[i][key] >= 0)
				interface_sysctl_set(AF_INET6, names[i].text, keys[key],
				                     before[i][key]);
	return r;
}

/* In a child, which finishes even if we are killed: the steps in between are recorded nowhere. */
static int switch_ipv6(bool on)
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		setsid();
		_exit(-switch_ipv6_alone(on));
	}
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int forwarding_enable(const struct forwarding *forwarding)
{
	if (!forwarding->borrowed)
		return 0;
	if (forwarding->family == AF_INET)
		return switch_ipv4(forwarding, true);
	return forwarding_is_pending(forwarding) ? switch_ipv6(true) : 0;
}

int forwarding_restore(const struct forwarding *forwarding)
{
	if (!forwarding->borrowed || is_wanted_by_another(forwarding))
		return 0;
	return forwarding->family == AF_INET ? switch_ipv4(forwarding, false) : switch_ipv6(false);
}
