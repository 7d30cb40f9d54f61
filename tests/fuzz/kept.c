/* SPDX-License-Identifier: Apache-2.0 */
/* No path that could leave the tree gets as far as being wanted. None is, so nothing is made. */
#include <string.h>
#include <sys/mman.h>

#include "agent/kept/archive.h"
#include "base/alloc.h"
#include "base/fd.h"

static bool check(_unused_ const void *context, const char *path, _unused_ bool is_folder)
{
	_cleanup_free_ char *framed = xasprintf("/%s/", path);

	if (strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../"))
		abort();
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char first_line[] = "{\"version\":1}\n";
	const struct archive_scope scope = { .root = -1, .wants = check, .bytes_max = 1 << 20 };
	_cleanup_close_ int fd = memfd_create("kept", MFD_CLOEXEC);
	json_auto_t *label = NULL;

	if (fd_write_all(fd, first_line, size % 4 ? strlen(first_line) : 0) < 0 ||
	    fd_write_all(fd, data, size) < 0)
		abort();
	if (archive_read_label(fd, &label) == 0)
		archive_unpack(&scope, fd, 0);
	return 0;
}
