/* SPDX-License-Identifier: Apache-2.0 */
#include "wire/launch.h"

#include "base/alloc.h"
#include "base/reader.h"
#include "schemas/init_protocol.h"

static void put_number(struct buffer *out, uint64_t value, size_t width)
{
	while (width--)
		buffer_append(out, &(uint8_t){ value >> 8 * width }, 1);
}

static void put_string(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

static void put_list(struct buffer *out, const char *const *list)
{
	size_t count = 0;

	while (list && list[count])
		count++;
	put_number(out, count, 4);
	for (size_t i = 0; i < count; i++)
		put_string(out, list[i]);
}

void launch_encode(const struct launch *launch, struct buffer *out)
{
	put_number(out, INIT_PROTOCOL_VERSION, 2);
	put_number(out, launch->flags, 4);
	put_number(out, launch->uid, 4);
	put_number(out, launch->rows, 2);
	put_number(out, launch->columns, 2);
	put_number(out, launch->pids_limit, 8);
	for (size_t i = 0; i < LAUNCH_FILTERS; i++) {
		const struct sock_fprog *program = &launch->filters[i];

		put_number(out, program->len, 2);
		if (program->len)
			buffer_append(out, program->filter,
			              program->len * sizeof(*program->filter));
	}
	put_string(out, launch->directory);
	put_list(out, launch->argv);
	put_list(out, launch->environment);
	put_list(out, launch->writable);
}

static const char *get_string(struct reader *in)
{
	size_t length = in->failed ? 0 : strnlen((const char *)in->next, in->left);

	return (const char *)reader_bytes(in, length + 1);
}

static const char *const *get_list(struct reader *in)
{
	size_t count = reader_number(in, 4);
	const char **list;

	if (count > in->left) {
		in->failed = true;
		return NULL;
	}
	list = (const char **)xcalloc(count + 1, sizeof(*list));
	for (size_t i = 0; i < count; i++)
		list[i] = get_string(in);
	return list;
}

static void get_filter(struct reader *in, struct sock_fprog *out)
{
	size_t count = reader_number(in, 2);
	const uint8_t *bytes = reader_bytes(in, count * sizeof(*out->filter));

	if (!bytes || !count)
		return;
	out->len = count;
	out->filter = xcalloc(count, sizeof(*out->filter));
	memcpy(out->filter, bytes, count * sizeof(*out->filter));
}

int launch_decode(const void *data, size_t size, struct launch *out)
{
	struct reader in = reader_of(data, size);

	*out = (struct launch){};
	if (reader_number(&in, 2) != INIT_PROTOCOL_VERSION)
		return -EPROTONOSUPPORT;
	out->flags = reader_number(&in, 4);
	out->uid = reader_number(&in, 4);
	out->rows = reader_number(&in, 2);
	out->columns = reader_number(&in, 2);
	out->pids_limit = reader_number(&in, 8);
	for (size_t i = 0; i < LAUNCH_FILTERS; i++)
		get_filter(&in, &out->filters[i]);
	out->directory = get_string(&in);
	out->argv = get_list(&in);
	out->environment = get_list(&in);
	out->writable = get_list(&in);
	return in.failed || in.left || !out->argv || !out->argv[0] ? -EBADMSG : 0;
}

void launch_free(struct launch *launch)
{
	for (size_t i = 0; i < LAUNCH_FILTERS; i++)
		free(launch->filters[i].filter);
	free((void *)launch->argv);
	free((void *)launch->environment);
	free((void *)launch->writable);
	*launch = (struct launch){};
}
