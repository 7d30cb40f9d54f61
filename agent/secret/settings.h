/* SPDX-License-Identifier: Apache-2.0 */
/* The configuration's `secrets`. docs/secrets.md has the format. */
#pragma once

#include <stddef.h>

#include "schemas/secret.pb-c.h"

#define SECRETS_MAX 256

struct draft;
struct node;

/* A zeroed struct is empty. */
struct secret_sources {
	Corpoclaw__SecretSource **items;
	size_t count;
};

/* Whose configuration it is. */
enum secret_keeper {
	KEEPER_HOST,
	KEEPER_HOST_WITH_ENCLAVE, /* enclave_link_read() is due */
	KEEPER_ENCLAVE,
};

void secret_sources_read(struct draft *draft, const struct node *node, enum secret_keeper keeper,
                         struct secret_sources *out);
void secret_sources_free(struct secret_sources *sources);
/* Those that the tenant or the user may use. Returns their number. */
size_t secret_sources_of(const struct secret_sources *all, const char *tenant, const char *user,
                         Corpoclaw__SecretSource *out[static SECRETS_MAX]);
