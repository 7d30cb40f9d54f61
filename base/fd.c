/* SPDX-License-Identifier: Apache-2.0 */
#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

#include "base/file.h"

int fd_write_all(int fd, const void *data, size_t size)
{
	const char *next = data;

	while (size) {
		ssize_t written = write(fd, next, size);

		if (written >= 0) {
			next += written;
			size -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -errno;
		}
	}
	return 0;
}

int fd_read_exact(int fd, void *data, size_t size)
{
	char *next = data;

	while (size) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, next, size));

		if (got <= 0)
			return got ? -errno : -ENODATA;
		next += got;
		size -= got;
	}
	return 0;
}

int fd_read_all(int fd, size_t limit, struct buffer *out)
{
	char block[16384];
	size_t total = 0;

	for (;;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));

		if (got < 0)
			return -errno;
		total += got;
		if (total > limit)
			return -EFBIG;
		buffer_append(out, block, got);
		if (!got)
			return 0;
	}
}

bool fd_is_same_file(int one, int other)
{
	struct stat first, second;

	return fstat(one, &first) == 0 && fstat(other, &second) == 0 &&
	       stat_is_same_file(&first, &second);
}

int fd_set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int fd_close_others(const int *keep, size_t count)
{
	for (int first = STDERR_FILENO + 1;;) {
		int kept = INT_MAX;

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= first && keep[i] < kept)
				kept = keep[i];
		if (kept > first && close_range(first, kept - 1, 0) < 0)
			return -errno;
		if (kept == INT_MAX)
			return 0;
		first = kept + 1;
	}
}
