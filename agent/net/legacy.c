/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/legacy.h"

#include <net/if.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/wait.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "agent/net/link.h"
#include "agent/net/rule.h"
#include "base/alloc.h"
#include "base/file.h"

#define SANDBOXES (NET_LINK_PREFIX "+")
#define SANDBOX_RANGE "169.254.64.0/18"
#define COMMENT RULE_TAG "sandboxes"
#define EMPTY_TABLE_ENTRIES 4 /* three policies and the end marker */
#define COPIES_MAX 16

static const char *const passes[][5] = {
	{ "FORWARD", "-o", SANDBOXES, "-s", "0/0" },
	{ "FORWARD", "-i", SANDBOXES, "-d", "0/0" },
	{ "INPUT", "-i", SANDBOXES, "-d", SANDBOX_RANGE },
	{ "OUTPUT", "-o", SANDBOXES, "-s", SANDBOX_RANGE },
};

static const struct flavour {
	int family;
	int level;
	const char *loaded_tables;
	const char *program;
	size_t pass_count; /* resolvers listen on IPv4 alone */
	size_t entry_size;
} flavours[] = {
	{ AF_INET, IPPROTO_IP, "/proc/thread-self/net/ip_tables_names", "iptables-legacy", 4,
	  sizeof(struct ipt_entry) },
	{ AF_INET6, IPPROTO_IPV6, "/proc/thread-self/net/ip6_tables_names", "ip6tables-legacy", 2,
	  sizeof(struct ip6t_entry) },
};

struct census {
	size_t ours;
	size_t needed;
};

static bool has_drop_policy(const struct flavour *flavour, const struct ipt_getinfo *info,
                            const char *entries)
{
	for (int hook = NF_INET_LOCAL_IN; hook <= NF_INET_LOCAL_OUT; hook++) {
		struct xt_standard_target policy;

		memcpy(&policy, entries + info->underflow[hook] + flavour->entry_size,
		       sizeof(policy));
		if (policy.verdict == -NF_DROP - 1)
			return true;
	}
	return false;
}

/* Both families share these two socket options and the layout of their headers. */
static int read_table(const struct flavour *flavour, struct census *out)
{
	_cleanup_close_ int fd = socket(flavour->family, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
	_cleanup_free_ struct ipt_get_entries *table = NULL;
	struct ipt_getinfo info = { .name = "filter" };
	socklen_t size = sizeof(info);
	const char *entries;

	if (fd < 0 || getsockopt(fd, flavour->level, IPT_SO_GET_INFO, &info, &size) < 0)
		return -errno;
	size = sizeof(*table) + info.size;
	table = xcalloc(1, size);
	memcpy(table->name, info.name, sizeof(table->name));
	table->size = info.size;
	if (getsockopt(fd, flavour->level, IPT_SO_GET_ENTRIES, table, &size) < 0)
		return -errno;

	entries = (const char *)table->entrytable;
	for (const char *at = entries;
	     (at = memmem(at, entries + info.size - at, COMMENT, sizeof(COMMENT))); at++)
		out->ours++;
	if (info.num_entries > EMPTY_TABLE_ENTRIES + out->ours ||
	    has_drop_policy(flavour, &info, entries))
		out->needed = flavour->pass_count;
	return 0;
}

static int take_census(const struct flavour *flavour, struct census *out)
{
	_cleanup_buffer_ struct buffer names = {};
	int r = -EAGAIN;

	*out = (struct census){};
	/* Asking for a table that is not loaded would load it. */
	if (file_read(AT_FDCWD, flavour->loaded_tables, 4096, &names) < 0 ||
	    !strstr(names.data, "filter\n"))
		return 0;
	/* EAGAIN: the table changed size between the two reads. */
	for (int tries = 0; r == -EAGAIN && tries < 8; tries++)
		r = read_table(flavour, out);
	return r;
}

/* -ESRCH when the program ran and failed, as it does on deleting a rule that is not there. */
static int run(const struct flavour *flavour, const char *verb, const char *const pass[static 5])
{
	static const char *const folders[] = { "/usr/sbin", "/sbin", "/usr/local/sbin" };
	const char *argv[] = { flavour->program, "-w",    "5",      verb, pass[0],   pass[1],
		               pass[2],          pass[3], pass[4],  "-m", "comment", "--comment",
		               (COMMENT),        "-j",    "ACCEPT", NULL };
	posix_spawn_file_actions_t quiet;
	int r = ENOENT, status;
	pid_t pid = -1;

	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	for (size_t i = 0; r == ENOENT && i < ARRAY_SIZE(folders); i++) {
		_cleanup_free_ char *path = xasprintf("%s/%s", folders[i], flavour->program);

		r = posix_spawn(&pid, path, &quiet, NULL, (char **)argv, (char *[]){ NULL });
	}
	posix_spawn_file_actions_destroy(&quiet);
	if (r)
		return -r;
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -errno;
	return status ? -ESRCH : 0;
}

static int update(const struct flavour *flavour, bool present)
{
	struct census census;
	int r = take_census(flavour, &census);

	if (!present)
		census.needed = 0;
	if (r < 0 || census.ours == census.needed)
		return r;
	for (int copy = 0; copy < COPIES_MAX && census.ours; copy++)
		for (size_t i = 0; i < flavour->pass_count && census.ours; i++)
			census.ours -= run(flavour, "-D", passes[i]) == 0;
	for (size_t i = 0; !r && i < census.needed; i++)
		r = run(flavour, "-I", passes[i]);
	return r;
}

bool legacy_is_current(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(flavours); i++) {
		struct census census;

		if (take_census(&flavours[i], &census) < 0 || census.ours != census.needed)
			return false;
	}
	return true;
}

int legacy_update(bool present, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(flavours); i++) {
		const char *program = flavours[i].program;
		int r = update(&flavours[i], present);

		if (r == -ESRCH)
			return error_set(err, EIO, "%s refused a rule for %s", program, SANDBOXES);
		if (r < 0)
			return error_errno(err, r,
			                   "this host has legacy firewall rules; cannot use %s",
			                   program);
	}
	return 0;
}
