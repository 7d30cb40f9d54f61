/* SPDX-License-Identifier: Apache-2.0 */
/* Memory for secrets. A forked child sees zeroes there, and it stays out of core dumps. */
#pragma once

#include <stddef.h>

/* A zeroed struct is empty. A NUL follows the data. */
struct guarded {
	char *data;
	size_t size;
};

/* Zeroed. It takes whole pages, and is kept from swap where the limit on locked memory allows. */
struct guarded guarded_alloc(size_t size);
struct guarded guarded_copy(const void *data, size_t size);
void guarded_free(struct guarded *guarded);
