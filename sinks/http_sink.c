/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/http_sink.h"

#include "base/alloc.h"
#include "base/text.h"

#define HTTP_CONTENT_TOO_LARGE 413
#define EXCERPT_MAX 240

char *http_sink_url(const Corpoclaw__SinkConfig *config, const char *own_part, const char *path)
{
	const char *address = config->address, *query = strchrnul(address, '?');
	const char *end = memmem(address, query - address, own_part, strlen(own_part)) ?: query;

	while (end > address && end[-1] == '/')
		end--;
	return xasprintf("%.*s%s%s", (int)(end - address), address, path, query);
}

static int add_token(struct sink *sink, struct error *err)
{
	const Corpoclaw__SinkConfig *config = sink->config;
	_cleanup_free_ char *value = NULL;

	if (!sink->dialect->token_scheme || !*config->secret || *config->user)
		return 0;
	value = xasprintf("%s %s", sink->dialect->token_scheme, config->secret);
	return http_add_header(sink->http, "Authorization", value, err);
}

int http_sink_open(const Corpoclaw__SinkConfig *config, const struct http_dialect *dialect,
                   char *url, struct sink **out, struct error *err)
{
	struct sink *sink = xcalloc(1, sizeof(*sink));
	int r;

	*sink = (struct sink){ config, dialect, .post = http_post, .url = url,
		               .too_large = SIZE_MAX };
	r = http_open(config, &sink->http, err) ?:
	    http_add_header(sink->http, "Content-Type", dialect->content_type, err) ?:
	    add_token(sink, err);
	if (r < 0)
		http_sink_close(sink);
	else
		*out = sink;
	return r;
}

void http_sink_close(struct sink *sink)
{
	if (sink->http)
		http_close(sink->http);
	buffer_free(&sink->reply.body);
	free(sink->url);
	free(sink);
}

int http_sink_post(struct sink *sink, const char *url, const struct buffer *body, struct error *err)
{
	return sink->post(sink->http, url, body, &sink->reply, err);
}

json_t *http_sink_reply_json(const struct sink *sink)
{
	return json_loadb(sink->reply.body.data, sink->reply.body.size, JSON_REJECT_DUPLICATES,
	                  NULL);
}

/* A webhook's URL is a secret too, and error pages like to quote the path. */
static bool repeats_a_secret(const Corpoclaw__SinkConfig *config, const char *words)
{
	const char *last = strrchr(config->address, '/') ?: "";
	bool repeats = *config->secret && strstr(words, config->secret);

	for (size_t i = 0; i < config->n_options; i++)
		repeats |= config->options[i]->secret && strstr(words, config->options[i]->value);
	return repeats ||
	       (!strcmp(config->type, "webhook") && strlen(last) > 8 && strstr(words, last + 1));
}

int http_sink_complain(const struct sink *sink, int code, const char *words, struct error *err)
{
	_cleanup_buffer_ struct buffer excerpt = {};

	words = words ?: sink->reply.body.data;
	if (sink->reply.status / 100 == 3)
		words = "a redirect, which is never followed";
	else if (repeats_a_secret(sink->config, words))
		words = "(withheld, since it repeats a secret)";
	text_escape(&excerpt, words, strnlen(words, EXCERPT_MAX));
	return error_set(err, code, "HTTP %ld%s%s", sink->reply.status, *words ? ": " : "",
	                 excerpt.data);
}

static int send_once(struct sink *sink, struct parcel *const *parcels, size_t count,
                     struct error *err)
{
	_cleanup_buffer_ struct buffer body = {};
	int r;

	sink->dialect->encode(sink, parcels, count, &body);
	if (count > 1 && body.size >= sink->too_large)
		return HTTP_FIND_CULPRIT;
	r = http_sink_post(sink, sink->url, &body, err);
	if (r < 0)
		return r;
	if (sink->reply.status != HTTP_CONTENT_TOO_LARGE)
		return sink->dialect->settle(sink, parcels, count, err);
	sink->too_large = MIN(sink->too_large, body.size);
	return error_set(err, HTTP_FIND_CULPRIT, "HTTP 413: %zu bytes are too many", body.size);
}

int http_sink_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                      struct error *err)
{
	size_t half = count / 2;
	int r = count ? send_once(sink, parcels, count, err) : 0;

	if (r != HTTP_FIND_CULPRIT)
		return r;
	if (count == 1) {
		parcel_refuse(parcels[0], "%s", err->message);
		return 0;
	}
	return http_sink_deliver(sink, parcels, half, err)
	               ?: http_sink_deliver(sink, parcels + half, count - half, err);
}
