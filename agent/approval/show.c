/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/approval/show.h"

#include <string.h>

#include "agent/redact/redact.h"
#include "base/text.h"
#include "evidence/event_time.h"

/* In bytes, of which no character has fewer than it takes columns. */
#define WIDTH 76
/* With more, line ends are shown escaped: empty lines could push the start off the screen. */
#define LINES_MAX 64

static void quote_line(struct buffer *out, const char *line, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};
	size_t at = 0;

	text_escape(&text, line, size);
	do {
		size_t length = MIN(WIDTH, text.size - at);

		while ((text.data[at + length] & 0xc0) == 0x80)
			length--;
		buffer_printf(out, "  | %.*s\n", (int)length, text.data + at);
		at += length;
	} while (at < text.size);
}

void approval_quote(struct buffer *out, const void *words, size_t size)
{
	const char *text = words;
	size_t lines = 1;

	for (size_t i = 0; i < size; i++)
		lines += text[i] == '\n';
	for (size_t at = 0, length; at < size; at += length + 1) {
		const char *end = lines > LINES_MAX ? NULL : memchr(text + at, '\n', size - at);

		length = end ? (size_t)(end - text) - at : size - at;
		quote_line(out, text + at, length);
	}
}

static void add_field(struct buffer *out, const char *label, const char *value)
{
	buffer_printf(out, "%s", label);
	text_escape(out, value, strlen(value));
}

static bool is_redacted(ProtobufCBinaryData words)
{
	return words.len && memmem(words.data, words.len, REDACTED, strlen(REDACTED));
}

void approval_show(struct buffer *out, const Corpoclaw__Event *event)
{
	const Corpoclaw__Approval *approval = event->approval;

	add_field(out, "", approval->approval_id);
	add_field(out, ": a ", approval->kind);
	add_field(out, " of sandbox ", event->sandbox);
	add_field(out, "\n  tenant ", event->tenant);
	add_field(out, ", user ", event->user);
	add_field(out, ", task ", event->task);
	buffer_printf(out, "\n");
	approval_quote(out, approval->subject.data, approval->subject.len);
	approval_quote(out, approval->detail.data, approval->detail.len);
	/* A workload can dress up as a secret what it wants unread. */
	if (is_redacted(approval->subject) || is_redacted(approval->detail))
		buffer_printf(out, "  beware: " REDACTED
		                   " hides words, of any length, that look secret\n");
	buffer_printf(out, "  those %zu bytes are all of ",
	              approval->subject.len + approval->detail.len);
	add_field(out, "", approval->approval_id);
	if (!strcmp(approval->state, "pending")) {
		buffer_printf(out, ", open until %.19sZ\n",
		              event_time_format(approval->expires_ns, 1).text);
		return;
	}
	add_field(out, ", ", approval->state);
	buffer_printf(out, " at %.19sZ\n", event_time_format(event->time_ns, 1).text);
}
