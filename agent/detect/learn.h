/* SPDX-License-Identifier: Apache-2.0 */
/* A baseline in the making, and one run's part in it. A zeroed struct of either is empty. */
#pragma once

#include "agent/detect/totals.h"

struct lesson {
	char *workspace; /* NULL until the start */
	struct totals totals;
	json_t *launches;
	const char *flaw; /* why it is not to be learned from, or NULL */
};

struct learning {
	uint64_t runs;
	json_t *sent;     /* destination to the most bytes of one run */
	json_t *launches; /* as keys */
};

void lesson_see(struct lesson *lesson, const Corpoclaw__Event *event);
void lesson_free(struct lesson *lesson);

/* -E2BIG once it would not fit in a baseline. */
int learning_add(struct learning *learning, const struct lesson *lesson);
/* Sorted, so the same runs give the same file. JSON is YAML, so either form is a baseline. */
json_t *learning_to_json(const struct learning *learning);
void learning_to_yaml(const struct learning *learning, struct buffer *out);
void learning_free(struct learning *learning);
