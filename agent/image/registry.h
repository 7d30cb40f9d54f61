/* SPDX-License-Identifier: Apache-2.0 */
/* Images in registries, through skopeo, run as the user and with the user's logins. */
#pragma once

#include "agent/image/reference.h"

/* `folder` must be empty; it is handed over to the user. */

/* Sets reference->digest to what the tag points to now. */
int image_registry_resolve(struct image_reference *reference, const struct identity *user,
                           int folder, struct error *err);
/* Copies reference->digest into `folder`, and returns a descriptor of the copy. */
int image_registry_pull(const struct image_reference *reference, const struct identity *user,
                        int folder, struct error *err);
