/* SPDX-License-Identifier: Apache-2.0 */
/* bpf/connect.h against a second reading of the same bytes, made with regular expressions. */
#pragma once

#include <regex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "bpf/connect.h"

#define LABEL_BYTE "[-_a-zA-Z0-9]"
#define AUTHORITY "((" LABEL_BYTE "+\\.)*[-_a-zA-Z]" LABEL_BYTE "*)\\.?"
#define PORT "([1-9][0-9]{0,4})"

struct request {
	struct head_parser head;
	struct far_end target;
};

/* Up to the request's end, or its first error. */
static inline struct request request_read(const uint8_t *data, size_t size)
{
	struct request out = {};

	for (size_t i = 0; i < size && !out.head.error && out.head.field != HEAD_DONE; i++)
		request_step(&out.head, &out.target, data[i]);
	return out;
}

static inline bool request_is_accepted(const struct request *request)
{
	return !request->head.error && request->head.field == HEAD_DONE;
}

enum line_kind {
	LINE_FIRST,
	LINE_HOST,
	LINE_NO_BODY,
	LINE_HEADER,
	LINE_KINDS,
};

/* On a match, `end` has the name in lower case and the port, as far as the line gives them. */
static inline bool line_is(enum line_kind kind, const char *line, struct far_end *end)
{
	static const char *const patterns[LINE_KINDS] = {
		"^CONNECT " AUTHORITY "(:" PORT ") HTTP/1\\.[01]$",
		"^host:[ \t]*" AUTHORITY "(:" PORT ")?$",
		"^content-length:[ \t]*0$",
		"^[-_.a-z0-9]+:[\t -~]*$",
	};
	static regex_t compiled[LINE_KINDS];
	static bool ready;
	regmatch_t parts[5];
	long port;

	for (int i = 0; !ready && i < LINE_KINDS; i++)
		if (regcomp(&compiled[i], patterns[i], REG_EXTENDED | (i ? REG_ICASE : 0)))
			abort();
	ready = true;
	*end = (struct far_end){};
	if (regexec(&compiled[kind], line, 5, parts, 0))
		return false;
	if (kind > LINE_HOST)
		return true;
	port = parts[4].rm_so < 0 ? 0 : strtol(line + parts[4].rm_so, NULL, 10);
	if (port > 0xffff || parts[1].rm_eo - parts[1].rm_so > TARGET_NAME_MAX ||
	    (kind == LINE_FIRST && parts[3].rm_so - parts[1].rm_so > TARGET_NAME_MAX))
		return false;
	for (regoff_t at = parts[1].rm_so; at < parts[1].rm_eo; at++)
		end->name.name[at - parts[1].rm_so] = (char)head_lower(line[at]);
	end->port = port;
	return true;
}

static inline bool header_is_fine(const char *line, const struct far_end *target)
{
	struct far_end host;

	if (!strncasecmp(line, "host:", 5))
		return line_is(LINE_HOST, line, &host) &&
		       !strcmp(host.name.name, target->name.name) &&
		       (!host.port || host.port == target->port);
	if (!strncasecmp(line, "content-length:", 15))
		return line_is(LINE_NO_BODY, line, &host);
	return strncasecmp(line, "transfer-encoding:", 18) != 0 &&
	       line_is(LINE_HEADER, line, &host);
}

/* The size of the request at the start of `data`, or 0 if there is none. */
static inline size_t request_read_plainly(const uint8_t *data, size_t size, struct far_end *target)
{
	_cleanup_free_ char *text = strndup((const char *)data, size);
	char *last = strstr(text, "\r\n\r\n");

	if (!last || last + 4 - text > HEAD_SIZE_MAX)
		return 0;
	for (char *line = text, *end; line <= last; line = end + 2) {
		end = strstr(line, "\r\n");
		*end = '\0';
		if (line == text ? !line_is(LINE_FIRST, line, target)
		                 : !header_is_fine(line, target))
			return 0;
	}
	return last + 4 - text;
}

static inline bool request_holds_up(const uint8_t *data, size_t size)
{
	struct request request = request_read(data, size);
	struct far_end target;
	size_t plain_size = request_read_plainly(data, size, &target);

	if (!request_is_accepted(&request))
		return !plain_size;
	return plain_size == request.head.size && target.port == request.target.port &&
	       !memcmp(&target.name, &request.target.name, sizeof(target.name));
}

static inline struct head_parser answer_read(const uint8_t *data, size_t size)
{
	struct head_parser head = {};

	for (size_t i = 0; i < size && !head.error && head.field != HEAD_DONE; i++)
		answer_step(&head, data[i]);
	return head;
}

/* A head that is accepted has its status where HTTP puts it, and ends at its first empty line. */
static inline bool answer_holds_up(const uint8_t *data, size_t size)
{
	struct head_parser head = answer_read(data, size);
	size_t lines_ended = 0, at = 0;

	if (head.error || head.field != HEAD_DONE)
		return true;
	for (; at < size && lines_ended < 2; at++)
		if (data[at] != '\r')
			lines_ended = data[at] == '\n' ? lines_ended + 1 : 0;
	return at == head.size && !memcmp(data, "HTTP/1.", 7) &&
	       head.status == (data[9] - '0') * 100 + (data[10] - '0') * 10 + data[11] - '0';
}
