/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of `corpoclaw model` share. */
#pragma once

#include <jansson.h>

#include "agent/model/store.h"

#define _cleanup_model_store_ _cleanup_(model_store_close)

struct model_size {
	char text[32];
};

/* `action` is "pull", "import", "remove" or "prune". For anybody but root, it logs a refusal. */
int model_log_action(const char *action, const char *name, const char *detail, struct error *err);
/* Exits unless this is root. `action` is NULL for a command that changes nothing. */
void model_require_root(const char *action);
/* The one operand. Exits without it. */
void model_take_name(int argc, char **argv, struct model_name *out);
struct model_size model_size_text(uint64_t bytes);
/* The caller frees it. */
char *model_list_tenants(const struct model_record *record);
json_t *model_to_json(const struct model_record *record);

int model_pull(int argc, char **argv);
int model_import(int argc, char **argv);
