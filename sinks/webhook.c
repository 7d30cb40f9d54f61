/* SPDX-License-Identifier: Apache-2.0 */
/* Announcements, one to a request: as a PagerDuty alert, a Slack message or plain JSON. */
#include "base/alloc.h"
#include "base/json.h"
#include "evidence/event_time.h"
#include "sinks/announcement.h"
#include "sinks/document.h"
#include "sinks/http_sink.h"

/* In bytes, and so within the limits that they state in characters. */
#define PAGERDUTY_SUMMARY_MAX 1024
#define SLACK_TEXT_MAX 3000
#define DETAIL_MAX 2048

/* So that it cannot pose as a line of ours. With `entities`, as Slack wants its three escaped. */
static void append_line(struct buffer *out, const char *text, bool entities)
{
	for (; *text; text++) {
		if (*text == '\n')
			buffer_printf(out, "\\x0a");
		else if (entities && *text == '&')
			buffer_printf(out, "&amp;");
		else if (entities && (*text == '<' || *text == '>'))
			buffer_printf(out, "&%ct;", *text == '<' ? 'l' : 'g');
		else
			buffer_append(out, text, 1);
	}
}

static json_t *pagerduty_payload(const struct announcement *news, uint64_t time_ns)
{
	_cleanup_buffer_ struct buffer summary = {};
	json_t *custom = json_object(), *value;
	const char *name;

	append_line(&summary, news->summary, false);
	json_object_foreach(news->fields, name, value)
		json_object_set_new(custom, name,
		                    document_cut_text(json_string_value(value), DETAIL_MAX));
	return json_pack("{so ss ss ss ss sO* sO* so}", "summary",
	                 document_cut_text(summary.data, PAGERDUTY_SUMMARY_MAX), "source",
	                 json_member_text(news->fields, "node"), "severity", news->severity,
	                 "timestamp", event_time_format(time_ns, 3).text, "component", "corpoclaw",
	                 "group", json_object_get(custom, "tenant"), "class",
	                 json_object_get(custom, news->class), "custom_details", custom);
}

static void pagerduty_encode(const struct sink *sink, struct parcel *const *parcels,
                             size_t count _unused_, struct buffer *body)
{
	_cleanup_(announcement_free) struct announcement news = announcement_of(parcels[0]);
	json_t *payload =
		news.ends ? NULL : pagerduty_payload(&news, parcel_event(parcels[0])->time_ns);

	document_append_json(body, json_pack("{ss ss ss so*}", "routing_key", sink->config->secret,
	                                     "event_action", news.ends ? "resolve" : "trigger",
	                                     "dedup_key", news.key, "payload", payload));
}

/* It answers 400 to a bad routing key too, and that is no fault of the event. */
static int pagerduty_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                            struct error *err)
{
	const char *text = sink->reply.body.data;
	json_auto_t *reply = http_sink_reply_json(sink);
	bool blames = sink->reply.status == 400 &&
	              !strcmp(json_member_text(reply, "status"), "invalid event") &&
	              !strcasestr(text, "routing");

	if (!http_sink_succeeded(sink) || strcmp(json_member_text(reply, "status"), "success") != 0)
		return http_sink_complain(sink, blames ? HTTP_FIND_CULPRIT : EAGAIN, NULL, err);
	parcels_accept(parcels, count);
	return 0;
}

/* Slack looks for no mention, link or markup in plain_text. */
static json_t *slack_block(const char *label, const char *value)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_printf(&text, "%s: ", label);
	append_line(&text, value, true);
	return json_pack("{ss s{ss sb so}}", "type", "section", "text", "type", "plain_text",
	                 "emoji", false, "text", document_cut_text(text.data, SLACK_TEXT_MAX));
}

static void slack_encode(const struct sink *sink _unused_, struct parcel *const *parcels,
                         size_t count _unused_, struct buffer *body)
{
	_cleanup_(announcement_free) struct announcement news = announcement_of(parcels[0]);
	json_t *blocks = json_pack("[{ss s{ss ss}}]", "type", "header", "text", "type",
	                           "plain_text", "text", news.title);
	const char *name;
	json_t *value;

	json_object_foreach(news.fields, name, value)
		json_array_append_new(blocks, slack_block(name, json_string_value(value)));
	/* `text` is parsed and goes into notifications, so it holds nothing from outside. */
	document_append_json(body, json_pack("{ss so sb sb}", "text", news.title, "blocks", blocks,
	                                     "unfurl_links", false, "unfurl_media", false));
}

static bool slack_says(const struct sink *sink, long status, const char *word)
{
	return sink->reply.status == status && !strncmp(sink->reply.body.data, word, strlen(word));
}

static int slack_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                        struct error *err)
{
	bool blames =
		slack_says(sink, 400, "invalid_payload") || slack_says(sink, 400, "invalid_blocks");

	if (!slack_says(sink, 200, "ok"))
		return http_sink_complain(sink, blames ? HTTP_FIND_CULPRIT : EAGAIN, NULL, err);
	parcels_accept(parcels, count);
	return 0;
}

static void plain_encode(const struct sink *sink _unused_, struct parcel *const *parcels,
                         size_t count _unused_, struct buffer *body)
{
	document_append(body, parcels[0], "json", DOCUMENT_SIZE_MAX);
}

/* Nothing that an unknown service says is known to blame the event. */
static int plain_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                        struct error *err)
{
	if (!http_sink_succeeded(sink))
		return http_sink_complain(sink, EAGAIN, NULL, err);
	parcels_accept(parcels, count);
	return 0;
}

static const struct http_dialect plain = { "application/json", "Bearer", plain_encode,
	                                   plain_settle };
static const struct http_dialect pagerduty = { "application/json", NULL, pagerduty_encode,
	                                       pagerduty_settle };
static const struct http_dialect slack = { "application/json", NULL, slack_encode, slack_settle };

static int webhook_open(const Corpoclaw__SinkConfig *config, struct sink **out, struct error *err)
{
	const struct http_dialect *dialect = &pagerduty;

	if (!strcmp(config->format, "slack"))
		dialect = &slack;
	if (!strcmp(config->format, "json"))
		dialect = &plain;
	return http_sink_open(config, dialect, xstrdup(config->address), out, err);
}

static int webhook_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                           struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		if (announcement_is_due(parcel_event(parcels[i])))
			r = http_sink_deliver(sink, &parcels[i], 1, err);
		else
			parcels[i]->fate = FATE_DELIVERED;
	}
	return r;
}

/* PagerDuty drops a `resolve` that matches no alert. */
static int pagerduty_probe(struct sink *sink, struct error *err)
{
	_cleanup_buffer_ struct buffer body = {};

	document_append_json(&body,
	                     json_pack("{ss ss ss}", "routing_key", sink->config->secret,
	                               "event_action", "resolve", "dedup_key", "corpoclaw-probe"));
	return http_sink_post(sink, sink->url, &body, err) ?: pagerduty_settle(sink, NULL, 0, err);
}

/* Slack checks the URL before it misses the text. */
static int slack_probe(struct sink *sink, struct error *err)
{
	_cleanup_buffer_ struct buffer body = {};
	int r;

	buffer_printf(&body, "{}");
	r = http_sink_post(sink, sink->url, &body, err);
	if (r < 0 || slack_says(sink, 400, "no_text") || slack_says(sink, 400, "missing_text") ||
	    slack_says(sink, 400, "invalid_payload"))
		return r;
	return http_sink_complain(sink, EPROTO, NULL, err);
}

static int plain_probe(struct sink *sink, struct error *err)
{
	_cleanup_buffer_ struct buffer body = {};

	document_append_json(&body, json_pack("{ss}", "type", "probe"));
	return http_sink_post(sink, sink->url, &body, err) ?: plain_settle(sink, NULL, 0, err);
}

static int webhook_probe(struct sink *sink, struct error *err)
{
	if (sink->dialect == &plain)
		return plain_probe(sink, err);
	return sink->dialect == &slack ? slack_probe(sink, err) : pagerduty_probe(sink, err);
}

const struct sink_type webhook_sink = {
	.name = "webhook",
	.batch_count = 4096,
	.batch_bytes = 1U << 20,
	.unproven = "whether a kill reaches a person, which only a kill can show",
	.open = webhook_open,
	.deliver = webhook_deliver,
	.probe = webhook_probe,
	.close = http_sink_close,
};
