/* SPDX-License-Identifier: Apache-2.0 */
/* The setting `gpus`: which devices may be lent, to whom and how. Without it, none. */
#pragma once

#include "agent/gpu/card.h"
#include "schemas/supervisor.pb-c.h"

#define GPU_GRANTS_MAX 1024

struct draft;
struct node;

struct gpu_grant {
	struct pci_address address;
	char *tenant; /* "*" is all */
	bool by[GPU_MECHANISMS];
};

struct gpu_settings {
	struct gpu_grant *grants; /* in the file's order */
	size_t count;
};

/* The node may be NULL. */
void gpu_settings_read(struct draft *draft, const struct node *node, struct gpu_settings *out);
void gpu_settings_free(struct gpu_settings *settings);

/* What a tenant may borrow. It borrows from the settings. */
void gpu_offers_make(const struct gpu_settings *settings, const char *tenant,
                     Corpoclaw__GpuOffers *out);
void gpu_offers_free(Corpoclaw__GpuOffers *offers);
