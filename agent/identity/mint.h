/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Making an SVID in a process of its own. A supervisor forks children that parse a workload's
 * bytes, and no trace of the CA's key may be in the memory that they inherit.
 */
#pragma once

#include "agent/identity/authority.h"

/* It is in a mapping of its own, so its key leaves no trace either. */
struct minted {
	int result; /* -EKEYEXPIRED if the CA has no signer */
	struct error failure;
	bool is_ageing; /* the CA */
	uint64_t expires;
	char serial[CERTIFICATE_SERIAL_SIZE];
	char key[1024];
	char chain[64 << 10];
};

/* Never NULL. */
struct minted *mint_svid(const Corpoclaw__IdentitySettings *settings, const char *state_dir,
                         const char *spiffe_id);
void minted_free(struct minted *minted);
DEFINE_CLEANUP(struct minted *, minted_free)
