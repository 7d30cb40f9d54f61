/* SPDX-License-Identifier: Apache-2.0 */
/* JSON lines in a file. It is opened anew for each batch, so rotation needs no signal. */
#include "base/alloc.h"
#include "base/fd.h"
#include "sinks/feeder_link.h"
#include "sinks/ocsf.h"

struct sink {
	const Corpoclaw__SinkConfig *config;
};

static int file_open(const Corpoclaw__SinkConfig *config, struct sink **out,
                     _unused_ struct error *err)
{
	*out = xcalloc(1, sizeof(**out));
	(*out)->config = config;
	return 0;
}

static int append_text(const char *text, size_t size, void *lines)
{
	buffer_append(lines, text, size);
	return 0;
}

static int file_probe(_unused_ struct sink *sink, struct error *err)
{
	_cleanup_close_ int fd = feeder_open_file(err);

	return MIN(fd, 0);
}

static int file_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                        struct error *err)
{
	json_t *(*spell)(struct parcel *) =
		strcmp(sink->config->format, "ocsf") ? parcel_to_json : parcel_to_ocsf;
	_cleanup_buffer_ struct buffer lines = {};
	_cleanup_close_ int fd = -1;
	int r;

	for (size_t i = 0; i < count; i++) {
		json_auto_t *object = spell(parcels[i]);

		json_dump_callback(object, append_text, &lines, JSON_COMPACT);
		buffer_append(&lines, "\n", 1);
	}
	fd = feeder_open_file(err);
	if (fd < 0)
		return fd;
	r = fd_write_all(fd, lines.data, lines.size) ?: (fdatasync(fd) < 0 ? -errno : 0);
	if (r < 0) {
		file_probe(sink, NULL); /* which cuts off half a line */
		return error_errno(err, r, "cannot write to %s", sink->config->address);
	}
	parcels_accept(parcels, count);
	return 0;
}

static void file_close(struct sink *sink)
{
	free(sink);
}

const struct sink_type file_sink = {
	.name = "file",
	.batch_count = 4096,
	.batch_bytes = 1U << 20,
	.open = file_open,
	.deliver = file_deliver,
	.probe = file_probe,
	.close = file_close,
};
