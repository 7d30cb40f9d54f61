/* SPDX-License-Identifier: Apache-2.0 */
#include "base/guarded.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct guarded guarded_alloc(size_t size)
{
	char *data =
		mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (data == MAP_FAILED || madvise(data, size + 1, MADV_WIPEONFORK) < 0 ||
	    madvise(data, size + 1, MADV_DONTDUMP) < 0)
		abort();
	mlock2(data, size + 1, MLOCK_ONFAULT);
	return (struct guarded){ data, size };
}

struct guarded guarded_copy(const void *data, size_t size)
{
	struct guarded copy = guarded_alloc(size);

	if (size)
		memcpy(copy.data, data, size);
	return copy;
}

void guarded_free(struct guarded *guarded)
{
	if (guarded->data) {
		explicit_bzero(guarded->data, guarded->size);
		munmap(guarded->data, guarded->size + 1);
	}
	*guarded = (struct guarded){};
}
