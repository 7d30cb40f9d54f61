/* SPDX-License-Identifier: Apache-2.0 */
/* What TLS clients and servers say: made up, or captured. All of it lasts until the test ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
	const uint8_t *data;
	size_t size;
};

#define TEXT(literal) ((struct bytes){ (const uint8_t *)(literal), sizeof(literal) - 1 })
#define NOTHING TEXT("")
#define CHANGE_CIPHER_SPEC TEXT("\x14\x03\x03\x00\x01\x01")
#define KEY_EXCHANGE TEXT("\x16\x03\x03\x00\x05\x10\x00\x00\x01\x00") /* of TLS 1.2 */

struct bytes join(struct bytes first, struct bytes second);
struct bytes slice(struct bytes whole, size_t from, size_t to);
struct bytes filler(size_t size);
struct bytes with_byte(struct bytes original, size_t offset, uint8_t value);
/* Behind its length, in `width` bytes. */
struct bytes vector(size_t width, struct bytes contents);

struct bytes name_extension(struct bytes name);
struct bytes padding_extension(size_t size);
struct bytes client_hello_message(struct bytes extensions);
struct bytes records(uint8_t type, struct bytes contents, size_t record_size);
struct bytes client_hello_with(struct bytes extensions);
/* The name is its last bytes. */
struct bytes client_hello(const char *name);
struct bytes server_hello(void);
struct bytes hello_retry_request(void);

struct capture {
	char file[64];
	char name[256]; /* "" if it has none */
	struct bytes stream;
};

/* Reads the next real hello in ../shared. Skips the test where there are none. */
bool capture_next(struct capture *out);
