/* SPDX-License-Identifier: Apache-2.0 */
/* Why a GPU cannot be lent. No text names a sandbox or a tenant, as any user may be shown it. */
#pragma once

#include "agent/gpu/journal.h"

struct obstacle {
	const char *kind; /* a word that scripts can rely on */
	char *reason;
	char *fix;
};

struct obstacles {
	struct obstacle *items;
	size_t count;
};

void obstacles_add(struct obstacles *all, const char *kind, const char *fix, const char *format,
                   ...) _printf_(4, 5);
void obstacles_free(struct obstacles *all);

/* What the host lacks for VFIO, whichever the device. */
void obstacles_of_host(struct obstacles *out);
bool host_is_bare_metal(void);
/* A loan that is not over. `claim` is the state of others' claims. */
void obstacles_of_loan(const char *state_dir, const char *address, enum claim_state claim,
                       struct obstacles *out);
/* The rest, with the host's. */
void obstacles_of_card(const struct card *card, enum gpu_mechanism mechanism,
                       struct obstacles *out);
