/* SPDX-License-Identifier: Apache-2.0 */
/* Reference values: what a confidential machine's evidence is held to. See docs/attestation.md. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "schemas/attestation.pb-c.h"

#define REFERENCE_FILE_MAX (1u << 20)
#define REFERENCE_VALUES_MAX 256 /* in any one list */
#define REFERENCE_TEST_ROOTS_MAX 8
#define REFERENCE_GPUS_MAX 16

struct draft;
struct node;

/*
 * Reads the mapping, wherever it is embedded; `what` names it in errors. The result lives in
 * draft->kept, with its lists sorted so that equal terms pack alike. NULL once the draft has
 * failed.
 */
Attest__Reference *draft_read_reference(struct draft *draft, const struct node *node,
                                        const char *what);
/* A file of its own. The caller frees the result with attest__reference__free_unpacked(). */
int reference_parse(const char *file, struct buffer *text, Attest__Reference **out,
                    struct error *err);
/* Whether it says which software is launched. Give no secret on a reference that does not. */
bool reference_pins_launch(const Attest__Reference *reference);
/* The first key that it lacks for that, or NULL. */
const char *reference_unpinned_launch(const Attest__Reference *reference);
