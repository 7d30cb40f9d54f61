/* SPDX-License-Identifier: Apache-2.0 */
/* Kata's configuration.toml with the drop-ins of the config.d beside it. */
#pragma once

#include <stdint.h>

#include "agent/cni/containerd.h"

#define KATA_FILES_MAX 256
#define KATA_TABLES_MAX 16 /* in one section */

/* Starts zeroed. */
struct kata_settings {
	struct containerd_file *files; /* later ones win */
	size_t count;
};

/* Without an item it stands for a key that is not set. */
struct setting {
	const struct containerd_file *file;
	const struct toml_item *item;
};

int kata_settings_load(const char *path, struct kata_settings *out, struct error *err);
/* Takes the text. */
int kata_settings_add(struct kata_settings *settings, const char *path, struct buffer *text,
                      struct error *err);
void kata_settings_free(struct kata_settings *settings);

/* [SECTION.NAME] KEY, or [SECTION] KEY if `name` is NULL. An unset one lies at its table. */
struct setting kata_settings_find(const struct kata_settings *settings, const char *section,
                                  const char *name, const char *key, size_t *line);
/* Each NAME that the section has, up to KATA_TABLES_MAX. */
void kata_settings_names(const struct kata_settings *settings, const char *section,
                         struct strings *out);

size_t setting_line(struct setting setting);
bool setting_is_true(struct setting setting);
/* 0 if it is not set. */
uint64_t setting_number(struct setting setting);
/* Its first string, or "". */
const char *setting_text(struct setting setting);
