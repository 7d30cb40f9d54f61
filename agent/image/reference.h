/* SPDX-License-Identifier: Apache-2.0 */
/* What the text after --image points to. */
#pragma once

#include "agent/image/image.h"

struct image_reference {
	int source; /* a folder or a regular file; -1 for an image in a registry */
	char *name; /* which image in `source`, maybe empty; or the registry's repository */
	char *tag;  /* registry only, and these two may be NULL */
	char *digest;
};

int image_reference_open(const struct image_request *request, struct image_reference *out,
                         struct error *err);
void image_reference_free(struct image_reference *reference);

/* Opens a regular file or a folder with the user's rights, and returns the descriptor. */
int image_open_as(const struct identity *user, int dir, const char *path);
