/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define LEAF_FEATURES 7
#define ECX_TME (1U << 13)
#define LEAF_AMD_ENCRYPTION 0x8000001f
#define EAX_SNP (1U << 4)
#define EBX_ENCRYPTION_BIT 0x3f

struct processor processor_read(void)
{
	struct processor processor = {};
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx;

	if (__get_cpuid_count(LEAF_FEATURES, 0, &eax, &ebx, &ecx, &edx))
		processor.has_tme = ecx & ECX_TME;
	if (__get_cpuid(LEAF_AMD_ENCRYPTION, &eax, &ebx, &ecx, &edx)) {
		processor.has_snp = eax & EAX_SNP;
		processor.encryption_bit = ebx & EBX_ENCRYPTION_BIT;
	}
#endif
	return processor;
}
