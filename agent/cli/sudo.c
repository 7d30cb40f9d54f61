/* SPDX-License-Identifier: Apache-2.0 */
/* Apart from cli.c, which a static program shares, and that cannot look up accounts. */
#include <pwd.h>

#include "agent/cli/cli.h"

const char *cli_sudo_account(uid_t owner)
{
	const char *name = getenv("SUDO_USER");
	const struct passwd *sudoer = geteuid() == 0 && name ? getpwnam(name) : NULL;

	return sudoer && sudoer->pw_uid == owner ? name : "";
}
