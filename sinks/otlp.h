/* SPDX-License-Identifier: Apache-2.0 */
/* What the otlp sink's logs and spans share. */
#pragma once

#include "schemas/otlp.pb-c.h"
#include "sinks/http_sink.h"

#define OTLP_ATTRIBUTES_MAX 32

/* Points into itself. A zeroed struct is empty. */
struct otlp_attributes {
	Otlp__KeyValue pairs[OTLP_ATTRIBUTES_MAX], *list[OTLP_ATTRIBUTES_MAX];
	Otlp__AnyValue values[OTLP_ATTRIBUTES_MAX];
	size_t count;
};

/* Borrows the key. An empty text is left out. */
void otlp_add_text(struct otlp_attributes *attributes, const char *key, const char *text);
/* For the caller to fill in. */
Otlp__AnyValue *otlp_add(struct otlp_attributes *attributes, const char *key);
void otlp_attributes_free(struct otlp_attributes *attributes);
/* The resource borrows `origin`. */
Otlp__Resource otlp_resource(const char *node, struct otlp_attributes *origin);

/* otlp_spans.c */
bool otlp_has_span(const Corpoclaw__Event *event);
void otlp_encode_spans(const struct sink *sink, struct parcel *const *parcels, size_t count,
                       struct buffer *body);
