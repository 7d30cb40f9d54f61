/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/study_writer.h"

#include "base/alloc.h"
#include "base/strings.h"

#define COMMENT_MAX 400

void writer_comment(struct study_writer *writer, int indent, const char *format, ...)
{
	char text[COMMENT_MAX];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	buffer_printf(writer->out, "%*s# ", indent, "");
	for (const unsigned char *at = (unsigned char *)text; *at; at++)
		buffer_printf(writer->out, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
	buffer_printf(writer->out, "%s\n", length >= COMMENT_MAX ? "..." : "");
}

void writer_flag(struct study_writer *writer, const char *risk)
{
	writer->risks++;
	writer_comment(writer, 4, "RISK: %s", risk);
}

/* A JSON string is a YAML one, but for a character past U+FFFF. */
void writer_quoted(struct buffer *out, const char *text)
{
	json_auto_t *string = json_string(text);
	_cleanup_free_ char *quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

	buffer_printf(out, "%s", quoted ?: "\"\"");
}

void writer_name(struct buffer *out, const char *name)
{
	buffer_printf(out, strchr(name, '.') ? "%s" : "\"%s\"", name); /* such as null */
}

uint64_t table_count(const json_t *table, const char *key)
{
	return json_integer_value(json_object_get(table, key));
}
