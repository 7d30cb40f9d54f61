/* SPDX-License-Identifier: Apache-2.0 */
/* What a sandbox has looked up: its resolver's reports, as grants, events and names for addresses.
 */
#pragma once

#include "base/error.h"
#include "schemas/address.h"

struct supervisor;

struct lookups {
	void *names; /* a tsearch(3) tree */
	unsigned int count;
};

/* Deals with the reports that are waiting. Fails if the resolver has died. */
int lookups_serve(struct supervisor *supervisor, struct error *err);
/* The name that last resolved to `address`, or NULL. */
const char *lookups_name_of(const struct lookups *lookups, const struct address *address);
/* All that have, ending with NULL. */
const char *const *lookups_names_of(const struct lookups *lookups, const struct address *address);

typedef void lookup_fn(void *context, const char *name, const struct address *address);
void lookups_each(const struct lookups *lookups, lookup_fn *visit, void *context);
