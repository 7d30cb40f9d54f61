/* SPDX-License-Identifier: Apache-2.0 */
/* What the sinks that speak HTTP share. A dialect writes the requests and reads the replies. */
#pragma once

#include "sinks/http.h"
#include "sinks/sink.h"

#define HTTP_BATCH_COUNT 500
#define HTTP_BATCH_BYTES (128U << 10) /* of envelopes, which grow about fivefold as OCSF */

/* From settle(): the fault is in one of these parcels, and the reply does not say in which. */
#define HTTP_FIND_CULPRIT (-EDOM)

struct http_dialect {
	const char *content_type;
	const char *token_scheme; /* for a secret without a user; NULL if that is no header */
	void (*encode)(const struct sink *sink, struct parcel *const *parcels, size_t count,
	               struct buffer *body);
	/* As deliver(), given sink->reply. */
	int (*settle)(struct sink *sink, struct parcel *const *parcels, size_t count,
	              struct error *err);
};

struct sink {
	const Corpoclaw__SinkConfig *config;
	const struct http_dialect *dialect;
	struct http *http;
	__typeof__(http_post) *post; /* tests put their own replies here */
	char *url;
	struct http_reply reply; /* the latest */
	size_t too_large;        /* the smallest body that met a 413 */
	bool acknowledges;       /* a Splunk that has been seen to */
};

/* Takes `url`. */
int http_sink_open(const Corpoclaw__SinkConfig *config, const struct http_dialect *dialect,
                   char *url, struct sink **out, struct error *err);
/* One request, or halves of it for as long as they are too large or hide a culprit. */
int http_sink_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                      struct error *err);
void http_sink_close(struct sink *sink);

/* The address, up to where it has `own_part` if it does, and then `path`. The caller frees it. */
char *http_sink_url(const Corpoclaw__SinkConfig *config, const char *own_part, const char *path);
/* Sets sink->reply. */
int http_sink_post(struct sink *sink, const char *url, const struct buffer *body,
                   struct error *err);

static inline bool http_sink_succeeded(const struct sink *sink)
{
	return sink->reply.status / 100 == 2;
}

/* NULL if it is no JSON. The caller releases it. */
json_t *http_sink_reply_json(const struct sink *sink);
/* Fails with the reply's status and the start of `words`, or of its body if those are NULL. */
int http_sink_complain(const struct sink *sink, int code, const char *words, struct error *err);
