/* SPDX-License-Identifier: Apache-2.0 */
/* A GPU with the functions that go along with it, and what else is in their IOMMU groups. */
#pragma once

#include "agent/gpu/sysfs.h"

#define CARD_FUNCTIONS_MAX 8

enum gpu_mechanism {
	GPU_VFIO,    /* the guest's driver has the device */
	GPU_NVPROXY, /* the host's driver keeps it */
	GPU_MECHANISMS,
};

enum card_relation {
	CARD_OWN,
	CARD_BRIDGE, /* stays with the host, and VFIO does not mind it */
	CARD_UNRELATED,
};

struct card_member {
	struct pci_function function;
	enum card_relation relation;
};

struct card {
	struct pci_function functions[CARD_FUNCTIONS_MAX]; /* the GPU is the first */
	size_t function_count;
	struct card_member *members; /* of each function's group */
	size_t member_count;
	char *model;
};

const char *gpu_mechanism_name(enum gpu_mechanism mechanism);

/* Appends the addresses of the functions whose class says that they are GPUs. */
void cards_list(struct strings *out);
/* Whether the host has NVSwitches, through which its GPUs reach each other past the IOMMU. */
bool cards_share_fabric(void);
/* Of any function, whatever its class. False if there is none; free it either way. */
bool card_read(const char *address, struct card *out);
void card_free(struct card *card);
bool card_group_is_clean(const struct card *card);

static inline const char *card_address(const struct card *card)
{
	return card->functions[0].address.text;
}

/* reset.c. The kernel's words for how, such as "flr bus". Empty if it cannot be done. */
struct sysfs_text card_reset_methods(const struct card *card);
/* No driver but VFIO's may have the functions. */
int card_reset(const struct card *card, struct error *err);

struct card_user {
	int pid;
	struct sysfs_text program;
};

/* users.c. Finds a process that has one of its nodes open, and so is in the mechanism's way. */
bool card_find_user(const struct card *card, enum gpu_mechanism mechanism, struct card_user *out);
