/* SPDX-License-Identifier: Apache-2.0 */
#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAMES_BYTES 1024 /* of this function and madvise(), with room to spare */
/* Less than the gap that the kernel keeps free below a stack, so nothing else can lie there. */
#define STACK_BYTES (256 << 10)

void memory_give_back(void)
{
	char *in_use = (char *)__builtin_frame_address(0) - OWN_FRAMES_BYTES;

	in_use -= (uintptr_t)in_use % getpagesize();
	malloc_trim(0);
	/* Where the stack has never grown that far, this fails after it has done the rest. */
	madvise(in_use - STACK_BYTES, STACK_BYTES, MADV_DONTNEED);
}
