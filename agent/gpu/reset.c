/* SPDX-License-Identifier: Apache-2.0 */
/* Resetting a card through sysfs. */
#include "agent/gpu/card.h"
#include "base/cleanup.h"

/* In the folder of the bridge above, since Linux 6.13. */
#define WHOLE_BUS_RESET "reset_subordinate"

static size_t count_on_bus(const struct pci_function *function)
{
	const char *address = function->address.text;
	_cleanup_(strings_free) struct strings paths = {};

	sysfs_match(&paths, PCI_DEVICES "/%.*s:*", (int)(strrchr(address, ':') - address), address);
	return paths.count;
}

/*
 * The kernel lists "bus" for a function that was alone on its bus when it was found, as the first
 * always is, and later refuses to use it unless that is still so.
 */
static struct sysfs_text own_methods(const struct pci_function *function)
{
	struct sysfs_text methods =
		sysfs_read(PCI_DEVICES "/%s/reset_method", function->address.text);

	if (!strcmp(methods.text, "bus") && count_on_bus(function) > 1)
		*methods.text = '\0';
	return methods;
}

struct sysfs_text card_reset_methods(const struct card *card)
{
	struct sysfs_text methods = own_methods(card->functions);

	if (!*methods.text && count_on_bus(card->functions) == card->function_count &&
	    sysfs_has(PCI_DEVICES "/%s/../" WHOLE_BUS_RESET, card_address(card)))
		return (struct sysfs_text){ WHOLE_BUS_RESET };
	return methods;
}

/* A device that has not come back reads as all ones, while `vendor` keeps what it said at boot. */
static int check_answer(const char *address, struct error *err)
{
	struct sysfs_text header = sysfs_read(PCI_DEVICES "/%s/config", address);

	/* A virtual function's own ids always read so. */
	if (!strncmp(header.text, "\xff\xff", 2) && !sysfs_has(PCI_DEVICES "/%s/physfn", address))
		return error_set(err, ENODEV, "it does not answer after its reset");
	return 0;
}

int card_reset(const struct card *card, struct error *err)
{
	struct sysfs_text methods = card_reset_methods(card);
	bool whole_bus = !strcmp(methods.text, WHOLE_BUS_RESET);
	int r = 0;

	if (!*methods.text)
		return error_set(err, EOPNOTSUPP, "the kernel has no way to reset it");
	if (whole_bus)
		r = sysfs_write("1", err, PCI_DEVICES "/%s/../" WHOLE_BUS_RESET,
		                card_address(card));
	for (size_t i = 0; !r && !whole_bus && i < card->function_count; i++)
		if (*own_methods(&card->functions[i]).text)
			r = sysfs_write("1", err, PCI_DEVICES "/%s/reset",
			                card->functions[i].address.text);
	return r ?: check_answer(card_address(card), err);
}
