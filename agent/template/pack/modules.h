/* SPDX-License-Identifier: Apache-2.0 */
/* Which of a kernel's modules a guest loads, and in what order. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/strings.h"

#define MODULES_MAX 256

struct module_index {
	const char *dependencies; /* the text of modules.dep */
	const char *built_in;     /* and of modules.builtin */
};

/*
 * Appends to `order` the paths of the module's dependencies and then its own, but none twice and
 * none that is built in. -ENOENT if the kernel lacks it.
 */
int modules_add(const struct module_index *index, const char *name, struct strings *order,
                struct error *err);
/* The same for all that a guest needs. */
int modules_choose(const struct module_index *index, struct strings *order, struct error *err);
int modules_choose_sealed(const struct module_index *index, struct strings *order,
                          struct error *err);
/* "virtio_blk" for ".../virtio-blk.ko.xz". The caller frees it. */
char *module_name(const char *path);
