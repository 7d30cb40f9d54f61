/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "agent/gpu/journal.h"
#include "base/alloc.h"
#include "base/cleanup.h"

Test(gpu_address, has_one_form_however_it_is_spelled)
{
	unsigned int seed = 1;

	for (int i = 0; i < 200; i++) {
		unsigned int domain = i % 2 ? rand_r(&seed) % 0x20000 : 0,
			     bus = rand_r(&seed) % 256;
		unsigned int slot = rand_r(&seed) % 32, function = rand_r(&seed) % 8;
		_cleanup_free_ char *plain =
			xasprintf("%04x:%02x:%02x.%x", domain, bus, slot, function);
		_cleanup_free_ char *wide =
			xasprintf("%08X:%02X:%02X.%X", domain, bus, slot, function);
		const char *spellings[] = { plain, wide, domain ? plain : plain + strlen("0000:") };
		struct pci_address address;

		for (size_t j = 0; j < ARRAY_SIZE(spellings); j++)
			if (pci_parse_address(spellings[j], &address, NULL) < 0 ||
			    strcmp(address.text, plain) != 0)
				cr_assert_fail("%s", spellings[j]);
	}
}

Test(gpu_address, refuses_what_is_none)
{
	static const char *const bad[] = {
		"",         "01:00",       "01:20.0",  "01:00.8", "100:00.0",         "01:00.0/..",
		":01:00.0", "0:0:01:00.0", "0x1:00.0", "01:00.*", "123456789:01:00.0"
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_assert_eq(pci_parse_address(bad[i], &(struct pci_address){}, NULL), -EINVAL,
		             "%s", bad[i]);
}

static const struct loan sample = {
	.address = { "0000:01:00.0" },
	.sandbox = { "0123456789ab" },
	.stage = LOAN_RESTORING,
	.functions = { { { "0000:01:00.0" }, { "nvidia" }, {} },
	               { { "0000:01:00.1" }, {}, { "pci-stub" } } },
	.function_count = 2,
};

Test(gpu_record, reads_back_whole_and_not_when_cut_short)
{
	_cleanup_free_ char *text = loan_format(&sample), *again = NULL;
	struct loan loan;

	for (size_t size = 0; size < strlen(text); size++)
		if (loan_parse(text, size, &loan) != -EBADMSG)
			cr_assert_fail("%zu bytes", size);
	cr_assert_eq(loan_parse(text, strlen(text), &loan), 0);
	again = loan_format(&loan);
	cr_assert_str_eq(again, text);
	cr_assert_eq(loan.stage, LOAN_RESTORING);
	cr_assert_str_eq(loan.functions[1].override.text, "pci-stub");
}

Test(gpu_record, refuses_what_would_steer_a_write_elsewhere)
{
	static const char *const changes[][2] = {
		{ "nvidia", "../../" },
		{ "0123456789ab", "../456789abc" },
		{ "restoring", "repairing" },
		{ "vfio", "mdev" },
		{ "\"version\": 1", "\"version\": 2" },
		{ "0000:01:00.0", "0000:02:00.0" },
		{ "0000:01:00.1", "0000:01:00/1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		_cleanup_free_ char *text = loan_format(&sample);

		memcpy(strstr(text, changes[i][0]), changes[i][1], strlen(changes[i][0]));
		cr_assert_eq(loan_parse(text, strlen(text), &(struct loan){}), -EBADMSG, "%s",
		             changes[i][1]);
	}
}
