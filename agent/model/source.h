/* SPDX-License-Identifier: Apache-2.0 */
/* Where a model's bytes come from: its registry, or a folder of Ollama's. Neither is trusted. */
#pragma once

#include "agent/model/manifest.h"

struct model_source {
	const struct model_name *name;
	const char *folder;  /* NULL for the registry */
	const char *ca_file; /* in place of the system's roots, or NULL */
};

struct model_stream {
	int fd;
	pid_t fetcher;
	int complaints;
};

#define MODEL_STREAM_INIT { .fd = -1, .complaints = -1 }

/* The one with the name's pin, if it has a pin. */
int model_source_read_manifest(const struct model_source *source, struct buffer *out,
                               struct error *err);
int model_source_open_blob(const struct model_source *source, const struct model_blob *blob,
                           uint64_t offset, struct model_stream *out, struct error *err);
/* Once it has come to its end: whether that was for a failure. */
int model_stream_finish(struct model_stream *stream, struct error *err);
void model_stream_close(struct model_stream *stream);

/* In Ollama's layout. The caller frees them. */
char *model_layout_manifest(const struct model_name *name);
char *model_layout_blob(const struct model_digest *digest);
