/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/card.h"

#include "base/alloc.h"
#include "base/cleanup.h"

const char *gpu_mechanism_name(enum gpu_mechanism mechanism)
{
	return mechanism == GPU_VFIO ? "vfio" : "nvproxy";
}

/* Display controllers, and processing accelerators, which is what AMD's Instinct says it is. */
static bool is_gpu(const struct pci_function *function)
{
	return function->kind >> 8 == 0x03 || function->kind == 0x1200;
}

void cards_list(struct strings *out)
{
	_cleanup_(strings_free) struct strings paths = {};
	struct pci_function function;

	sysfs_match(&paths, PCI_DEVICES "/*");
	for (size_t i = 0; i < paths.count; i++)
		if (pci_read_function(basename(paths.items[i]), &function) && is_gpu(&function))
			strings_add(out, xstrdup(function.address.text));
}

bool cards_share_fabric(void)
{
	_cleanup_(strings_free) struct strings paths = {};
	struct pci_function function;

	sysfs_match(&paths, PCI_DEVICES "/*");
	for (size_t i = 0; i < paths.count; i++)
		if (pci_read_function(basename(paths.items[i]), &function) &&
		    function.vendor == PCI_VENDOR_NVIDIA && function.kind == 0x0680)
			return true;
	return false;
}

/*
 * A card's sound for its displays, and the two controllers of its USB-C port. The vendor tells them
 * from the host's own controllers, which share a slot with the GPU in an AMD processor.
 */
static bool is_companion(const struct pci_function *gpu, const struct pci_function *other)
{
	return is_gpu(gpu) && other->vendor == gpu->vendor &&
	       (other->kind == 0x0403 || other->kind == 0x0c03 || other->kind == 0x0c80);
}

static void add_companions(struct card *card)
{
	struct pci_address address = card->functions[0].address;
	char *number = address.text + strlen(address.text) - 1;
	struct pci_function other;

	for (*number = '0'; *number <= '7'; ++*number)
		if (pci_read_function(address.text, &other) &&
		    is_companion(card->functions, &other))
			card->functions[card->function_count++] = other;
}

static enum card_relation relation_of(const struct card *card, const struct pci_function *member)
{
	const char *driver = member->driver.text;

	for (size_t i = 0; i < card->function_count; i++)
		if (!strcmp(card->functions[i].address.text, member->address.text))
			return CARD_OWN;
	/* Under any other driver, the kernel would not let VFIO have the group. */
	if ((member->kind == 0x0604 || member->kind == 0x0600) &&
	    (!*driver || !strcmp(driver, "pcieport") || !strcmp(driver, "pci-stub")))
		return CARD_BRIDGE;
	return CARD_UNRELATED;
}

static void add_group(struct card *card, size_t index)
{
	const char *group = card->functions[index].group.text;
	_cleanup_(strings_free) struct strings paths = {};

	for (size_t i = 0; i < index; i++)
		if (!strcmp(card->functions[i].group.text, group))
			return;
	if (*group)
		sysfs_match(&paths, "/sys/kernel/iommu_groups/%s/devices/*", group);
	for (size_t i = 0; i < paths.count; i++) {
		struct card_member *member = ARRAY_PUSH(card->members, card->member_count);

		/* One that is not on the PCI bus reads as nothing, and so as unrelated. */
		pci_read_function(basename(paths.items[i]), &member->function);
		member->relation = relation_of(card, &member->function);
	}
}

bool card_read(const char *address, struct card *out)
{
	*out = (struct card){ .function_count = 1 };
	if (!pci_read_function(address, out->functions))
		return false;
	out->model = pci_model_name(out->functions);
	add_companions(out);
	for (size_t i = 0; i < out->function_count; i++)
		add_group(out, i);
	return true;
}

void card_free(struct card *card)
{
	free(TAKE_PTR(card->members));
	free(TAKE_PTR(card->model));
}

bool card_group_is_clean(const struct card *card)
{
	for (size_t i = 0; i < card->member_count; i++)
		if (card->members[i].relation == CARD_UNRELATED)
			return false;
	return card->member_count;
}
