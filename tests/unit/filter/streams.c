/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/filter/streams.h"

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/file.h"
#include "bpf/hello.h"

#define CAPTURES SOURCE_DIR "/../shared/data/clienthello/"

static uint8_t *keep(size_t size)
{
	static uint8_t **kept;
	static size_t count;
	uint8_t **slot = ARRAY_PUSH(kept, count);

	*slot = xcalloc(1, MAX(size, 1));
	return *slot;
}

struct bytes join(struct bytes first, struct bytes second)
{
	uint8_t *data = keep(first.size + second.size);

	memcpy(mempcpy(data, first.data, first.size), second.data, second.size);
	return (struct bytes){ data, first.size + second.size };
}

struct bytes slice(struct bytes whole, size_t from, size_t to)
{
	return (struct bytes){ whole.data + from, MIN(to, whole.size) - from };
}

struct bytes filler(size_t size)
{
	return (struct bytes){ memset(keep(size), 'x', size), size };
}

struct bytes with_byte(struct bytes original, size_t offset, uint8_t value)
{
	uint8_t *data = memcpy(keep(original.size), original.data, original.size);

	data[offset] = value;
	return (struct bytes){ data, original.size };
}

struct bytes vector(size_t width, struct bytes contents)
{
	const uint8_t length[] = { contents.size >> 16, contents.size >> 8, contents.size };

	return join((struct bytes){ length + sizeof(length) - width, width }, contents);
}

struct bytes name_extension(struct bytes name)
{
	return join(TEXT("\0\0"), vector(2, vector(2, join(TEXT("\0"), vector(2, name)))));
}

struct bytes padding_extension(size_t size)
{
	return join(TEXT("\0\x15"), vector(2, filler(size)));
}

struct bytes client_hello_message(struct bytes extensions)
{
	struct bytes body = join(TEXT("\x03\x03"), filler(32));

	body = join(body, vector(1, filler(32)));
	body = join(body, vector(2, TEXT("\x13\x01\xc0\x2f")));
	body = join(body, vector(1, TEXT("\0")));
	return join(TEXT("\x01"), vector(3, join(body, vector(2, extensions))));
}

struct bytes records(uint8_t type, struct bytes contents, size_t record_size)
{
	uint8_t *data = keep(contents.size + 5 * (contents.size / record_size + 1)), *end = data;

	for (size_t at = 0; at < contents.size; at += record_size) {
		struct bytes part = slice(contents, at, at + record_size);

		end = mempcpy(end, (uint8_t[]){ type, 3, 3, part.size >> 8, part.size }, 5);
		end = mempcpy(end, part.data, part.size);
	}
	return (struct bytes){ data, end - data };
}

struct bytes client_hello_with(struct bytes extensions)
{
	return records(TLS_HANDSHAKE, client_hello_message(extensions), 16384);
}

struct bytes client_hello(const char *name)
{
	struct bytes text = { (const uint8_t *)name, strlen(name) };

	return client_hello_with(join(padding_extension(20), name_extension(text)));
}

static struct bytes server_hello_with(struct bytes random)
{
	struct bytes body = join(join(TEXT("\x03\x03"), random), TEXT("\0\x13\x01\0"));

	return records(TLS_HANDSHAKE, join(TEXT("\x02"), vector(3, body)), 16384);
}

struct bytes server_hello(void)
{
	return server_hello_with(filler(32));
}

struct bytes hello_retry_request(void)
{
	return server_hello_with(
		TEXT("\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
	             "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"));
}

bool capture_next(struct capture *out)
{
	static struct buffer table;
	static const char *line;
	_cleanup_buffer_ struct buffer contents = {};
	char path[sizeof(CAPTURES) + sizeof(out->file)];

	if (!line && file_read(AT_FDCWD, CAPTURES "expected.tsv", 1 << 20, &table) < 0)
		cr_skip_test("needs ../shared/data/clienthello");
	line = strchr(line ? line + 1 : table.data, '\n');
	if (!line || sscanf(line, "%63s %255s", out->file, out->name) != 2)
		return false;
	if (!strcmp(out->name, "-"))
		out->name[0] = '\0';
	snprintf(path, sizeof(path), CAPTURES "%s", out->file);
	cr_assert_eq(file_read(AT_FDCWD, path, 1 << 20, &contents), 0, "cannot read %s", path);
	out->stream = join((struct bytes){ (uint8_t *)contents.data, contents.size }, NOTHING);
	return true;
}
