/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A loan's record and a PCI address: what is accepted is safe in a path, and reads back the same.
 * The same input stands for each of the host's texts about a GPU.
 */
#include <stdint.h>

#include "agent/gpu/journal.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "tests/fuzz/gpu_invariants.h"

static void check_address(const char *text)
{
	struct pci_address address, again;

	if (pci_parse_address(text, &address, NULL) == 0 &&
	    (pci_parse_address(address.text, &again, NULL) < 0 ||
	     strcmp(address.text, again.text) != 0 ||
	     address.text[strspn(address.text, "0123456789abcdef:.")]))
		abort();
}

static void check_record(const char *text, size_t size)
{
	_cleanup_free_ char *written = NULL;
	struct loan loan, again;

	if (loan_parse(text, size, &loan) < 0)
		return;
	for (size_t i = 0; i < loan.function_count; i++)
		if (strchr(loan.functions[i].driver.text, '/'))
			abort();
	written = loan_format(&loan);
	if (!written || loan_parse(written, strlen(written), &again) < 0 ||
	    again.stage != loan.stage || again.function_count != loan.function_count ||
	    strcmp(again.withheld, loan.withheld) != 0)
		abort();
}

/* The input is also put into a sound record, at the place that its first two bytes give. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct loan sound = {
		.address = { "0000:01:00.0" },
		.functions = { { { "0000:01:00.0" }, { "nvidia" }, {} } },
		.function_count = 1
	};
	_cleanup_free_ char *text = xstrndup((const char *)data, size),
			    *record = loan_format(&sound);
	_cleanup_buffer_ struct buffer spliced = {};
	size_t at;

	if (!gpu_text_is_read_soundly(text))
		abort();
	check_address(text);
	check_record((const char *)data, size);
	if (size < 2)
		return 0;
	at = (data[0] << 8 | data[1]) % strlen(record);
	buffer_append(&spliced, record, at);
	buffer_append(&spliced, data + 2, size - 2);
	buffer_printf(&spliced, "%s", record + at);
	check_record(spliced.data, spliced.size);
	return 0;
}
