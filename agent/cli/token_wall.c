/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sub-agent has its parent's user, and could read the wider token from /proc. The kernel keeps a
 * process in a Landlock domain from the memory, environment and descriptors of all outside it.
 */
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "agent/cli/token_holder.h"

int token_wall_off_other_processes(void)
{
	/* A domain has to rule on some access, so it takes one and allows it everywhere. */
	const struct landlock_ruleset_attr handled = { .handled_access_fs =
		                                               LANDLOCK_ACCESS_FS_REFER };
	_cleanup_close_ int root = open("/", O_PATH | O_CLOEXEC);
	_cleanup_close_ int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	const struct landlock_path_beneath_attr everywhere = {
		.allowed_access = LANDLOCK_ACCESS_FS_REFER,
		.parent_fd = root,
	};

	if (ruleset < 0 ||
	    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &everywhere, 0) <
	            0 ||
	    syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return -errno;
	return 0;
}
