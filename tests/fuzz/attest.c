/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The input stands for a packed case, for each platform's report, for collateral and for a
 * reference file. The signatures of its seeds lead to the inner parsers.
 */
#include "base/message.h"
#include "tests/fuzz/attest_invariants.h"

static void judge(const Attest__Case *question)
{
	bool accepted;

	if (!attest_verdict_holds_up(question, &accepted))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Attest__Case *whole = message_unpack(&attest__case__descriptor, data, size),
		     bare = ATTEST__CASE__INIT;
	Attest__Evidence evidence = ATTEST__EVIDENCE__INIT;

	if (whole) {
		judge(whole);
		attest__case__free_unpacked(whole, NULL);
	}
	bare.version = ATTESTATION_CASE_VERSION;
	bare.time = 1736179625;
	bare.evidence = &evidence;
	evidence.report = (ProtobufCBinaryData){ size, (uint8_t *)data };
	for (int platform = ATTEST__PLATFORM__PLATFORM_SNP;
	     platform <= ATTEST__PLATFORM__PLATFORM_NITRO; platform++) {
		evidence.platform = platform;
		judge(&bare);
	}
	evidence.collateral = &evidence.report;
	evidence.n_collateral = 1;
	judge(&bare);
	if (!attest_reference_holds_up(data, size))
		abort();
	return 0;
}
