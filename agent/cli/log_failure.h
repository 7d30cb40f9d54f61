/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/cli/cli.h"

/* Reports a failure of the log's reader, and returns the exit status for it. */
static inline int cli_fail_reading_log(int code, const struct error *err)
{
	if (code == -EACCES || code == -EPERM)
		return cli_fail(EXIT_BAD_INPUT, "%s; only root reads the log, so use sudo",
		                err->message);
	return cli_fail(code == -EBADMSG ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s", err->message);
}
