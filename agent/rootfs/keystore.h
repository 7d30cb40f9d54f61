/* SPDX-License-Identifier: Apache-2.0 */
/* Java reads no PEM bundle and no variable. Its roots are in a keystore. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Adds the PEM's first certificate to a JKS. False, and no change, if either is something else. */
bool keystore_add_root(struct buffer *store, const char *pem);
