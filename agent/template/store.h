/* SPDX-License-Identifier: Apache-2.0 */
/* The names and files that layout.h describes. */
#pragma once

#include <stdbool.h>

#include "agent/template/held_folder.h"
#include "base/error.h"
#include "base/strings.h"

#define TEMPLATE_NAME_MAX 64

/* Makes a file root's, for VMMs to read, and flushes it. */
int file_seal(int dir, const char *name, struct error *err);

bool store_is_name(const char *text, size_t most);
int store_check_name(const char *name, struct error *err);
/* The templates' names, sorted. */
int store_list(const char *state_dir, struct strings *names, struct error *err);
int store_hold(const char *state_dir, const char *name, bool draft, struct held_folder *out,
               struct error *err);
/* Makes an empty folder. -EBUSY while another build has that name. */
int store_begin_draft(const char *state_dir, const char *name, struct held_folder *out,
                      struct error *err);
/* Gives the draft its name, in place of an older template. */
int store_publish(const char *state_dir, const char *name, struct held_folder *draft,
                  const char *hex, struct error *err);
int store_remove(const char *state_dir, const char *name, struct error *err);
/* Removes what is neither named nor held. */
void store_sweep(const char *state_dir);
