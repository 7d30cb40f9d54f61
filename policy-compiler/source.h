/* SPDX-License-Identifier: Apache-2.0 */
/* A policy file's bytes: their encoding, and what to say when they are not YAML. */
#pragma once

#include <yaml.h>

#include "policy-compiler/draft.h"

/* Leaves `text` as UTF-8 without a byte order mark, fit for libyaml. */
void source_prepare(struct draft *draft, const char *file, struct buffer *text);
/* Fails the draft with the parser's error, put in terms of its likely cause. */
void source_report(struct draft *draft, const char *file, const struct buffer *text,
                   const yaml_parser_t *parser);

static inline struct policy_place source_place(const char *file, yaml_mark_t mark)
{
	return (struct policy_place){ file, mark.line + 1, mark.column + 1 };
}
