/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/message.h"

#include <string.h>

#include "base/alloc.h"

#define LENGTH_DIGITS_MAX 18
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_!#$%&'*+.^`|~"
#define DELETE 0x7f
#define NO_BODY 1 /* from on_headers_complete */

static int fail(struct http_message *message, const char *fault)
{
	message->fault = message->fault ?: fault;
	return -1;
}

/* For all that is not body. llhttp before 9 takes a lone CR or LF for a line's end in places. */
static int check_framing(struct http_message *message, const char *at, const char *end)
{
	bool after_cr = message->after_cr;

	message->framing_size += end - at;
	for (; at < end; at++) {
		if (after_cr != (*at == '\n'))
			return fail(message, "a line does not end with CR LF");
		after_cr = *at == '\r';
		if (((uint8_t)*at < ' ' && !after_cr && *at != '\n' && *at != '\t') ||
		    *at == DELETE)
			return fail(message, "a line has a control character");
	}
	message->after_cr = after_cr;
	if (message->framing_size > HEAD_SIZE_MAX)
		return fail(message, "the head, or the framing of a chunk, is larger than 32 KiB");
	return 0;
}

/* A head is parsed in one piece, so each part comes whole. Its end is marked afterwards. */
static int on_target(llhttp_t *parser, const char *at, _unused_ size_t size)
{
	((struct http_message *)parser->data)->target = at;
	return 0;
}

static int on_field(llhttp_t *parser, const char *at, size_t size)
{
	struct http_message *message = parser->data;

	if (message->has_head)
		return message->is_reply ? 0 : fail(message, "a request may have no trailers");
	if (message->headers.count == HEAD_FIELDS_MAX)
		return fail(message, "there are more than 128 headers");
	if (!size || at[size] != ':' || at[-1] != '\n')
		return fail(message, "a header's name is not followed by its colon");
	ARRAY_PUSH(message->headers.items, message->headers.count)->name = at;
	return 0;
}

static int on_head(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	unsigned int status = parser->status_code;

	message->keep_alive = llhttp_should_keep_alive(parser);
	message->chunked = parser->flags & F_CHUNKED;
	message->length =
		parser->flags & F_CONTENT_LENGTH ? (int64_t)parser->content_length : LENGTH_UNKNOWN;
	if (message->is_reply &&
	    (message->answers_head || status < 200 || status == 204 || status == 304))
		return NO_BODY;
	return 0;
}

static int on_extension(llhttp_t *parser, _unused_ const char *at, _unused_ size_t size)
{
	return fail(parser->data, "a chunk has an extension");
}

static int on_body(llhttp_t *parser, const char *at, size_t size)
{
	struct http_message *message = parser->data;

	if (!size)
		return 0;
	if (check_framing(message, message->checked, at) < 0)
		return -1;
	if (message->after_cr)
		return fail(message, "a line does not end with CR LF");
	message->checked = at + size;
	message->framing_size = 0;
	buffer_append(message->body, at, size);
	return 0;
}

static int on_end(llhttp_t *parser)
{
	((struct http_message *)parser->data)->complete = true;
	return HPE_PAUSED;
}

/* Returns where it stopped. */
static const char *execute(struct http_message *message, const char *data, size_t size)
{
	llhttp_errno_t r = llhttp_execute(&message->parser, data, size);

	if (r == HPE_OK)
		return data + size;
	if (r == HPE_PAUSED)
		return llhttp_get_error_pos(&message->parser);
	fail(message, llhttp_get_error_reason(&message->parser));
	return data + size;
}

/* Ends the line with a NUL, before any trailing blanks, and returns the next. */
static char *cut_line(char *line)
{
	char *end = strchrnul(line, '\r'), *next = *end ? end + 2 : end;

	while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	*end = '\0';
	return next;
}

static bool is_version(const char *text)
{
	return !strncmp(text, "HTTP/1.1", 8) || !strncmp(text, "HTTP/1.0", 8);
}

static int take_first_line(struct http_message *message, char *line)
{
	char *gap = strchrnul(line, ' '), *last = strrchr(line, ' ');

	message->is_old = message->parser.http_minor == 0;
	if (message->is_reply) {
		message->status = message->parser.status_code;
		if (!is_version(line) || gap != line + 8 || strspn(gap + 1, "0123456789") != 3 ||
		    message->status < 100 || (gap[4] && gap[4] != ' '))
			return fail(message, "the status line is not that of HTTP/1");
		message->phrase = gap + 4 + (gap[4] == ' ');
		return 0;
	}
	if (!*gap || message->target != gap + 1 || strchr(gap + 1, ' ') != last ||
	    !is_version(last + 1))
		return fail(message, "the request line is not that of HTTP/1");
	*gap = *last = '\0';
	message->method = line;
	return 0;
}

/* Each line must be just one of llhttp's fields, which leaves no room for a folded one. */
static int take_fields(struct http_message *message, char *line)
{
	for (size_t i = 0; i < message->headers.count; i++) {
		struct header *header = &message->headers.items[i];
		char *colon = line + strspn(line, NAME_BYTES);

		if (header->name != line || *colon != ':')
			return fail(message, "a header is folded, or has a space in its name");
		line = cut_line(colon);
		*colon = '\0';
		header->value = colon + 1 + strspn(colon + 1, " \t");
	}
	return strcmp(line, "\r\n") ? fail(message, "a header is folded") : 0;
}

static int check_length(struct http_message *message)
{
	const char *length = headers_get(&message->headers, "content-length");
	const char *coding = headers_get(&message->headers, "transfer-encoding");

	if (length && coding)
		return fail(message, "there is both Content-Length and Transfer-Encoding");
	if (coding && (strcasecmp(coding, "chunked") || message->is_old))
		return fail(message, "Transfer-Encoding is other than HTTP/1.1's chunked");
	if (length && (!*length || length[strspn(length, "0123456789")] ||
	               strlen(length) > LENGTH_DIGITS_MAX))
		return fail(message, "Content-Length is not one number");
	if (!coding == message->chunked ||
	    (length ? strtoll(length, NULL, 10) : LENGTH_UNKNOWN) != message->length)
		return fail(message, "the body's length can be read in two ways");
	return 0;
}

static void parse_head(struct http_message *message)
{
	static const llhttp_settings_t settings = {
		.on_url = on_target,
		.on_header_field = on_field,
		.on_headers_complete = on_head,
		.on_chunk_extension_name = on_extension,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	char *text = message->head.data, *fields;

	if (*text == '\r') {
		fail(message, "the head starts with an empty line");
		return;
	}
	llhttp_init(&message->parser, message->is_reply ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
	message->parser.data = message;
	if (execute(message, text, message->head.size) != text + message->head.size)
		fail(message, "the head's end can be read in two ways");
	if (message->fault)
		return;
	fields = cut_line(text);
	message->has_head = !take_first_line(message, text) && !take_fields(message, fields) &&
	                    !check_length(message);
	message->framing_size = 0;
}

void http_read_head(struct http_message *message, struct buffer *in)
{
	size_t seen = message->framing_size, again = MIN(seen, 3), size = in->size;
	const char *end;

	if (message->fault || message->has_head || size == seen)
		return;
	end = memmem(in->data + seen - again, size - seen + again, "\r\n\r\n", 4);
	if (end)
		size = end + 4 - in->data;
	if (check_framing(message, in->data + seen, in->data + size) < 0 || !end)
		return;
	buffer_append(&message->head, in->data, size);
	buffer_drop_front(in, size);
	parse_head(message);
}

void http_read_body(struct http_message *message, struct buffer *in, bool ended, struct buffer *out)
{
	if (message->fault || message->complete)
		return;
	if (in->size) {
		const char *end;

		message->body = out;
		message->checked = in->data;
		end = execute(message, in->data, in->size);
		check_framing(message, message->checked, end);
		buffer_drop_front(in, end - in->data);
	}
	if (ended && !message->complete) {
		if (message->chunked || message->length != LENGTH_UNKNOWN)
			fail(message, "the body is cut short");
		message->complete = true;
	}
	message->complete &= !message->fault;
}

void http_message_clear(struct http_message *message)
{
	buffer_free(&message->head);
	headers_free(&message->headers);
	*message = (struct http_message){};
}
