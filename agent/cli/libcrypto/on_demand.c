/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/libcrypto/on_demand.h"

#include <dlfcn.h>
#include <libcrypto-functions.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__

#define EXIT_NOT_LOADED 127 /* as the dynamic loader's */

/*
 * Each function's stub jumps through its slot, and fills all slots first if that is empty. As in
 * the program's own table of imports, the slots can be written only while they are being filled.
 */
__asm__(".pushsection .rodata.libcrypto_slots, \"a\"\n"
        ".balign 4096\n"
        "libcrypto_slots:\n"
        ".irp name, " LIBCRYPTO_FUNCTIONS "\n"
        "	.Lslot_\\name: .quad 0\n"
        ".endr\n"
        ".balign 4096\n"
        "libcrypto_slots_end:\n"

        ".text\n"
        ".irp name, " LIBCRYPTO_FUNCTIONS "\n"
        "	.globl \\name; .hidden \\name; .type \\name, @function\n"
        "	\\name: endbr64\n"
        "	cmpq $0, .Lslot_\\name(%rip)\n"
        "	jne 1f\n"
        "	call load_keeping_arguments\n"
        "	1: jmp *.Lslot_\\name(%rip)\n"
        ".endr\n"

        "load_keeping_arguments:\n"
        ".irp name, rax, rdi, rsi, rdx, rcx, r8, r9, r10; push %\\name; .endr\n"
        "sub $128, %rsp\n"
        ".irp i, 0, 1, 2, 3, 4, 5, 6, 7; movups %xmm\\i, 16 * \\i(%rsp); .endr\n"
        "call libcrypto_load\n"
        ".irp i, 0, 1, 2, 3, 4, 5, 6, 7; movups 16 * \\i(%rsp), %xmm\\i; .endr\n"
        "add $128, %rsp\n"
        ".irp name, r10, r9, r8, rcx, rdx, rsi, rdi, rax; pop %\\name; .endr\n"
        "ret\n"
        ".popsection");

/* For the packages' SBOM, in systemd's "dlopen() Metadata for ELF Files". */
__asm__(".pushsection .note.dlopen, \"a\", @note\n"
        ".balign 4\n"
        ".long 4, 2f - 1f, 0x407c0c0a\n"
        ".asciz \"FDO\"\n"
        "1: .asciz \"[{\\\"soname\\\":[\\\"" LIBCRYPTO_SONAME
        "\\\"],\\\"priority\\\":\\\"required\\\"}]\"\n"
        "2: .balign 4\n"
        ".popsection");

extern __attribute__((visibility("hidden"))) void *libcrypto_slots[], *libcrypto_slots_end[];

static struct stat first_root; /* zeroed unless the load was deferred */

static _Noreturn void give_up(const char *why)
{
	fprintf(stderr, "corpoclaw: cannot load " LIBCRYPTO_SONAME ": %s\n", why);
	_exit(EXIT_NOT_LOADED);
}

static void protect_slots(int protection)
{
	if (mprotect((void *)libcrypto_slots, (char *)libcrypto_slots_end - (char *)libcrypto_slots,
	             protection) < 0)
		give_up("the table of its functions cannot be protected");
}

static void fill_slots(void)
{
	char names[] = LIBCRYPTO_FUNCTIONS, *rest = names;
	struct stat root;
	void *library;

	/* A pod's supervisor visits its containers, whose libraries must never run as root. */
	if (first_root.st_ino && (stat("/", &root) < 0 || root.st_dev != first_root.st_dev ||
	                          root.st_ino != first_root.st_ino))
		give_up("the process has another root now");
	library = dlopen(LIBCRYPTO_SONAME, RTLD_NOW);
	if (!library)
		give_up(dlerror());
	protect_slots(PROT_READ | PROT_WRITE);
	for (void **slot = libcrypto_slots; rest; slot++) {
		*slot = dlsym(library, strsep(&rest, ","));
		if (!*slot)
			give_up(dlerror());
	}
	protect_slots(PROT_READ);
}

void libcrypto_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_slots);
}

void libcrypto_defer(void)
{
	if (stat("/", &first_root) < 0)
		libcrypto_load();
}

#else /* Without stubs, the program is linked to the shared library as usual. */

void libcrypto_load(void)
{
}

void libcrypto_defer(void)
{
}

#endif
