/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/content.h"

#include <errno.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/macro.h"

#define BLOCK_BYTES 65536

/* Where the next data is at or after `at`; `size` when only a hole is left. */
static off_t next_data(int fd, off_t at, off_t size)
{
	off_t found = lseek(fd, at, SEEK_DATA);

	if (found < 0)
		return errno == ENXIO ? size : at;
	return MIN(found, size);
}

/* Returns where the copy ended, which is early if the file has shrunk. */
static off_t copy_range(int from, int to, off_t at, off_t end)
{
	if (at && lseek(to, at, SEEK_SET) < 0)
		return -errno;
	while (at < end) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &at, end - at));

		if (sent < 0)
			return -errno;
		if (!sent)
			break;
	}
	return at;
}

int content_copy(int from, int to, off_t size)
{
	off_t written = 0;

	if (!size || ioctl(to, FICLONE, from) == 0)
		return 0;
	for (off_t at = next_data(from, 0, size); at < size; at = next_data(from, written, size)) {
		off_t hole = lseek(from, at, SEEK_HOLE);
		off_t end = hole > at ? MIN(hole, size) : size;

		written = copy_range(from, to, at, end);
		if (written < 0)
			return (int)written;
		if (written < end || written == size)
			return 0;
	}
	return ftruncate(to, size) < 0 ? -errno : 0;
}

int content_equal(int a, int b, off_t size)
{
	char ours[BLOCK_BYTES], theirs[BLOCK_BYTES];

	for (off_t at = 0; at < size;) {
		off_t in_a = next_data(a, at, size), in_b = next_data(b, at, size);
		ssize_t got, other;

		at = MIN(in_a, in_b);
		if (at == size)
			break;
		got = pread(a, ours, MIN(size - at, BLOCK_BYTES), at);
		if (got <= 0)
			return got ? -errno : 0;
		other = pread(b, theirs, got, at);
		if (other <= 0)
			return other ? -errno : 0;
		if (memcmp(ours, theirs, other) != 0)
			return 0;
		at += other;
	}
	return 1;
}
