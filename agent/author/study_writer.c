/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/study_writer.h"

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
	spell_plain(writer->out, text);
	buffer_printf(writer->out, "%s\n", length >= COMMENT_MAX ? "..." : "");
}

void writer_flag(struct study_writer *writer, const char *risk)
{
	writer->risks++;
	writer_comment(writer, 4, "RISK: %s", risk);
}

uint64_t table_count(const json_t *table, const char *key)
{
	return json_integer_value(json_object_get(table, key));
}
