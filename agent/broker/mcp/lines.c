/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/lines.h"

#include <string.h>

#define READ_SIZE 65536

ssize_t line_reader_fill(struct line_reader *reader, int fd)
{
	char piece[READ_SIZE];
	ssize_t count = read(fd, piece, sizeof(piece));

	if (count <= 0)
		return count < 0 ? -errno : 0;
	if (!line_reader_waiting(reader))
		buffer_free(&reader->bytes);
	else if (reader->taken)
		buffer_drop_front(&reader->bytes, reader->taken);
	reader->searched -= reader->taken;
	reader->taken = 0;
	buffer_append(&reader->bytes, piece, count);
	return count;
}

char *line_reader_next(struct line_reader *reader, size_t *size)
{
	while (reader->searched < reader->bytes.size) {
		char *data = reader->bytes.data, *line = data + reader->taken;
		char *end = memchr(data + reader->searched, '\n',
		                   reader->bytes.size - reader->searched);

		if (!end)
			break;
		*end = '\0';
		*size = end - line;
		reader->taken = reader->searched = end + 1 - data;
		if (strspn(line, " \t\r") < *size)
			return line;
	}
	reader->searched = reader->bytes.size;
	return NULL;
}

void line_writer_add(struct line_writer *writer, const json_t *message)
{
	json_write(&writer->bytes, message);
	buffer_append(&writer->bytes, "\n", 1);
}

bool line_writer_flush(struct line_writer *writer, int fd)
{
	while (line_writer_waiting(writer)) {
		ssize_t count = write(fd, writer->bytes.data + writer->written,
		                      line_writer_waiting(writer));

		if (count < 0 && errno != EAGAIN)
			return false;
		if (count < 0)
			break;
		writer->written += count;
	}
	if (!line_writer_waiting(writer))
		buffer_free(&writer->bytes);
	else if (writer->written > line_writer_waiting(writer))
		buffer_drop_front(&writer->bytes, writer->written);
	else
		return true;
	writer->written = 0;
	return true;
}
