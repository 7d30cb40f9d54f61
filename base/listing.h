/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <fcntl.h>

#include "base/cleanup.h"

/* Lists the folder from its start, and leaves `dir` as it is. NULL, with errno, if it cannot. */
static inline DIR *listing_of(int dir)
{
	_cleanup_close_ int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		TAKE_FD(fd);
	return listing;
}
