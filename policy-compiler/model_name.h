/* SPDX-License-Identifier: Apache-2.0 */
/* A model's name as Ollama spells it: [[HOST/]NAMESPACE/]MODEL[:TAG], and a pin after an '@'. */
#pragma once

#include "base/error.h"

#define MODEL_HOST_MAX 253
#define MODEL_PART_MAX 80
#define MODEL_NAME_SIZE (MODEL_HOST_MAX + 3 * (MODEL_PART_MAX + 1) + 1)

struct model_digest {
	char text[sizeof("sha256:") + 64];
};

/* No part is empty or starts with a dot, so each is safe as the name of a file. */
struct model_name {
	char host[MODEL_HOST_MAX + 1];
	char space[MODEL_PART_MAX + 1];
	char model[MODEL_PART_MAX + 1];
	char tag[MODEL_PART_MAX + 1];
	char text[MODEL_NAME_SIZE]; /* without the default host and namespace */
	char key[MODEL_NAME_SIZE];  /* that in lower case, which Ollama takes for the same */
	struct model_digest pin;    /* or empty */
};

int model_parse_name(const char *text, struct model_name *out, struct error *err);
int model_parse_digest(const char *text, struct model_digest *out, struct error *err);
