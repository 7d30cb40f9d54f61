/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/segment.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/reader.h"

#define MAGIC_SIZE 8
#define VERSION 1

static const uint8_t preamble[MAGIC_SIZE + 4] = { 'C', 'O', 'R', 'P', 'O', 'L',
	                                          'O', 'G', 0,   0,   0,   VERSION };

struct segment_name segment_name(uint64_t first)
{
	struct segment_name name;

	snprintf(name.text, sizeof(name.text), "%020" PRIu64 ".log", first);
	return name;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

int segment_list_read(int dir, struct segment_list *list)
{
	_cleanup_close_ int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_closedir_ DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing)
		return error_negative(errno);
	TAKE_FD(fd);
	segment_list_free(list);
	for (;;) {
		const struct dirent *entry;
		uint64_t first;

		errno = 0;
		entry = readdir(listing);
		if (!entry)
			break;
		first = strtoull(entry->d_name, NULL, 10);
		if (!strcmp(entry->d_name, segment_name(first).text))
			*ARRAY_PUSH(list->firsts, list->count) = first;
	}
	if (errno)
		return -errno;
	if (list->count)
		qsort(list->firsts, list->count, sizeof(*list->firsts), compare_numbers);
	return 0;
}

void segment_list_free(struct segment_list *list)
{
	free(list->firsts);
	*list = (struct segment_list){};
}

int segment_create(int dir, const struct chain *chain, uint64_t *size)
{
	_cleanup_buffer_ struct buffer contents = {};
	int r;

	buffer_append(&contents, preamble, sizeof(preamble));
	r = chain_save(chain, &contents);
	if (r < 0)
		return r;
	*size = contents.size;
	return file_replace(dir, segment_name(chain->head.sequence + 1).text, contents.data,
	                    contents.size, 0600, true);
}

int segment_open(int dir, uint64_t first, struct frame_reader *frames, struct frame *header,
                 struct error *err)
{
	uint8_t start[sizeof(preamble)];
	struct reader number = reader_of(start + MAGIC_SIZE, 4);
	struct stat status;
	uint64_t version;
	ssize_t got;
	int r;

	closep(&frames->fd);
	frame_reader_seek(frames, 0);
	frames->fd = openat(dir, segment_name(first).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (frames->fd < 0 || fstat(frames->fd, &status) < 0)
		return error_errno(err, errno, "cannot open it");
	got = S_ISREG(status.st_mode) ? pread(frames->fd, start, sizeof(start), 0) : 0;
	if (got < 0)
		return error_errno(err, errno, "cannot read it");
	if (got != sizeof(start) || memcmp(start, preamble, MAGIC_SIZE) != 0)
		return error_set(err, EBADMSG, "the file does not start as a segment does");
	version = reader_number(&number, 4);
	if (version != VERSION)
		return error_set(err, EBADMSG,
		                 "the segment has format %" PRIu64
		                 "; it is damaged, or a newer CorpoClaw wrote it",
		                 version);

	frame_reader_seek(frames, sizeof(preamble));
	r = frame_reader_next(frames, FRAME_SEGMENT_HEADER, header);
	if (r == 0 || r == -EBADMSG)
		return error_set(err, EBADMSG, "the segment's header is damaged");
	return r < 0 ? error_errno(err, r, "cannot read it") : 0;
}
