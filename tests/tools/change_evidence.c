/* SPDX-License-Identifier: Apache-2.0 */
/*
 * change-evidence STRIDE PARTS < CASE: judges a packed, accepted case with one bit changed, in
 * every STRIDEth byte of its first PARTS parts: the report, the GPU's token, each piece of
 * collateral. Prints "PART OFFSET BIT" for each change that leaves the verdict as it was.
 */
#include <stdio.h>

#include "attestation/judge.h"
#include "base/fd.h"

static void change_each(const Attest__Case *question, size_t unchecked, size_t number,
                        ProtobufCBinaryData part, size_t stride)
{
	for (size_t at = 0; at < part.len; at += stride) {
		uint8_t bit = (uint8_t)(1u << (at + at / 8) % 8);
		Attest__Verdict *verdict;

		part.data[at] ^= bit;
		verdict = attestation_judge(question);
		part.data[at] ^= bit;
		if (verdict->accepted && verdict->n_unchecked == unchecked)
			printf("%zu %zu %u\n", number, at, bit);
		attest__verdict__free_unpacked(verdict, NULL);
	}
}

int main(int argc, char **argv)
{
	_cleanup_buffer_ struct buffer packed = {};
	const Attest__Evidence *evidence;
	Attest__Verdict *verdict;
	Attest__Case *question;
	size_t stride, parts;

	if (argc != 3 || fd_read_all(STDIN_FILENO, 1u << 20, &packed) < 0 ||
	    !(question = attest__case__unpack(NULL, packed.size, (uint8_t *)packed.data)))
		return 2;
	stride = strtoul(argv[1], NULL, 10);
	parts = strtoul(argv[2], NULL, 10);
	evidence = question->evidence;
	verdict = attestation_judge(question);
	if (!verdict->accepted) {
		puts(verdict->detail);
		return 1;
	}
	for (size_t i = 0; i < MIN(parts, 2 + evidence->n_collateral); i++) {
		const ProtobufCBinaryData first[] = { evidence->report, evidence->gpu_token };

		change_each(question, verdict->n_unchecked, i,
		            i < 2 ? first[i] : evidence->collateral[i - 2], stride);
	}
	return 0;
}
