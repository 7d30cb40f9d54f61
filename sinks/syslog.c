/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Syslog over TLS. The protocol acknowledges nothing, so each batch has a connection of its own,
 * and the receiver's orderly close stands in for a receipt.
 */
#include "sinks/syslog.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"
#include "sinks/document.h"
#include "sinks/ocsf.h"
#include "sinks/tls_stream.h"

#define FACILITY_LOG_AUDIT 13
#define SD_ID "corpoclaw@32473" /* the enterprise number that RFC 5612 sets aside */
#define SD_TRUNCATED " truncated=\"true\""
#define SD_VALUE_MAX 255
#define SMALL_BATCH 100
#define SMALL_BATCH_GAP_NS (250 * NS_PER_MS)

struct sink {
	const Corpoclaw__SinkConfig *config;
	struct tls_stream *stream;
	uint64_t not_before_ns;
};

static void append_parameter(struct buffer *out, const char *name, const char *value)
{
	_cleanup_free_ char *start = xstrndup(value, SD_VALUE_MAX);
	_cleanup_buffer_ struct buffer text = {};

	if (!*value)
		return;
	text_escape_message(&text, start);
	buffer_printf(out, " %s=\"", name);
	for (const char *at = text.data; *at; at++) {
		buffer_append(out, "\\", *at == '"' || *at == '\\' || *at == ']');
		buffer_append(out, *at == '\n' ? " " : at, 1);
	}
	buffer_append(out, "\"", 1);
}

void syslog_append_frame(struct buffer *out, struct parcel *parcel, const char *format)
{
	static const int severities[] = {
		[OCSF_INFORMATIONAL] = 6, [OCSF_LOW] = 5, [OCSF_MEDIUM] = 4, [OCSF_HIGH] = 3
	};
	const Corpoclaw__Event *event = parcel_event(parcel);
	_cleanup_buffer_ struct buffer head = {}, document = {};

	/* A node's name is printable ASCII without a space, as HOSTNAME has to be. */
	buffer_printf(&head, "<%d>1 %s %s corpoclaw - %s [" SD_ID,
	              FACILITY_LOG_AUDIT * 8 + severities[ocsf_severity_of(event)],
	              event_time_format(event->time_ns, 6).text, parcel->envelope->node,
	              event_type_name(event));
	append_parameter(&head, "id", parcel->id.text);
	if (!parcel->envelope->head_proof)
		buffer_printf(&head, " sequence=\"%" PRIu64 "\"", parcel->record.fields.sequence);
	append_parameter(&head, "tenant", event->tenant);
	append_parameter(&head, "sandbox", event->sandbox);
	/* The document is ASCII, so it needs no byte order mark, which would trip JSON parsers. */
	if (document_append(&document, parcel, format,
	                    SYSLOG_MESSAGE_MAX - head.size - strlen(SD_TRUNCATED "] ")))
		buffer_printf(&head, SD_TRUNCATED);
	buffer_printf(&head, "] ");
	buffer_printf(out, "%zu %s%s", head.size + document.size, head.data, document.data);
}

static int syslog_open(const Corpoclaw__SinkConfig *config, struct sink **out, struct error *err)
{
	struct tls_stream *stream;
	int r = tls_stream_open(config->address, config->tls, &stream, err);

	if (r < 0)
		return r;
	*out = xcalloc(1, sizeof(**out));
	**out = (struct sink){ .config = config, .stream = stream };
	return 0;
}

static int syslog_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                          struct error *err)
{
	_cleanup_buffer_ struct buffer frames = {};
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int r;

	/* A trickle of events is to gather into batches, and not cost a handshake each. */
	if (count < SMALL_BATCH && now < sink->not_before_ns)
		usleep((sink->not_before_ns - now) / 1000);
	sink->not_before_ns =
		count < SMALL_BATCH ? clock_ns(CLOCK_MONOTONIC) + SMALL_BATCH_GAP_NS : 0;

	for (size_t i = 0; i < count; i++)
		syslog_append_frame(&frames, parcels[i], sink->config->format);
	r = tls_stream_send(sink->stream, &frames, err);
	if (r == 0)
		parcels_accept(parcels, count);
	return r;
}

static int syslog_probe(struct sink *sink, struct error *err)
{
	return tls_stream_send(sink->stream, &(struct buffer){}, err);
}

static void syslog_close(struct sink *sink)
{
	tls_stream_close(sink->stream);
	free(sink);
}

const struct sink_type syslog_sink = {
	.name = "syslog",
	.batch_count = 2000,
	.batch_bytes = 1U << 20,
	.unproven = "whether the receiver keeps messages, since syslog never answers",
	.open = syslog_open,
	.deliver = syslog_deliver,
	.probe = syslog_probe,
	.close = syslog_close,
};
