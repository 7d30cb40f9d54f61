/* SPDX-License-Identifier: Apache-2.0 */
/* Whoever has a GPU locks the first byte of its file, and the second while a sandbox runs on it. */
#include "agent/gpu/journal.h"
#include "base/alloc.h"
#include "base/file.h"

#define CLAIMS "/run/corpoclaw-gpus"

static int open_claim(const char *address, int flags)
{
	_cleanup_free_ char *path = xasprintf(CLAIMS "/%s", address);

	return open(path, flags | O_CLOEXEC, 0600);
}

int claim_take(const char *address, enum claim_state state, struct error *err)
{
	struct flock lock = { .l_type = F_WRLCK, .l_len = state == CLAIM_RUNNING ? 2 : 1 };
	_cleanup_close_ int fd = -1;

	file_make_dirs(AT_FDCWD, CLAIMS, 0700);
	fd = open_claim(address, O_RDWR | O_CREAT);
	if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0)
		return TAKE_FD(fd);
	return error_errno(err, errno == EAGAIN ? EBUSY : errno, "cannot lock " CLAIMS "/%s",
	                   address);
}

void claim_wind_down(int claim)
{
	fcntl(claim, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_start = 1 });
}

void claim_release(int *claim)
{
	/* A child may have a copy of the descriptor. */
	if (*claim >= 0)
		fcntl(*claim, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	closep(claim);
}

enum claim_state claim_look(const char *address)
{
	_cleanup_close_ int fd = open_claim(address, O_RDONLY);
	struct flock lock = { .l_type = F_WRLCK };

	if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
		return CLAIM_FREE;
	return lock.l_len == 1 ? CLAIM_RETURNING : CLAIM_RUNNING;
}
