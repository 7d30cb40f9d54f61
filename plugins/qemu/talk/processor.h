/* SPDX-License-Identifier: Apache-2.0 */
/* What CPUID says about memory encryption. */
#pragma once

#include <stdbool.h>

struct processor {
	bool has_snp;
	bool has_tme; /* TDX builds on it, and has no bit of its own */
	unsigned int encryption_bit;
};

struct processor processor_read(void);
