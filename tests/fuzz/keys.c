/* SPDX-License-Identifier: Apache-2.0 */
/* The input as it is, and written over a part of a sound message that its first bytes pick. */
#include "tests/fuzz/keys_invariants.h"

#define PICKERS 3

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *samples[ATTEST__PLATFORM__PLATFORM_NITRO + 1];
	_cleanup_free_ char *text = NULL;
	size_t kind, length, at;

	keys_check_bytes(data, size);
	if (size < PICKERS)
		return 0;
	kind = data[0] % ARRAY_SIZE(samples);
	if (!samples[kind])
		samples[kind] = kind ? keys_sample_attestation(kind) : keys_sample_jwe();
	text = xstrdup(samples[kind]);
	length = strlen(text);
	at = (data[1] << 8 | data[2]) % length;
	memcpy(text + at, data + PICKERS, MIN(size - PICKERS, length - at));
	if (kind)
		keys_check_attestation(text, length, kind);
	else
		keys_check_jwe(text, length);
	return 0;
}
