/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/address.h"

#include <arpa/inet.h>
#include <linux/vm_sockets.h>
#include <stdint.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

static bool read_number(const char *text, const char *end, uint32_t most, uint32_t *out)
{
	unsigned long long number = strtoull(text, NULL, 10);

	*out = number;
	return text + strspn(text, "0123456789") == end && number && number <= most;
}

static bool read_vsock(const char *text, struct key_address *out)
{
	struct sockaddr_vm *address = (struct sockaddr_vm *)&out->storage;
	const char *colon = strchr(text, ':');

	*address = (struct sockaddr_vm){ .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY };
	out->size = sizeof(*address);
	return (!colon || read_number(text, colon, UINT32_MAX - 1, &address->svm_cid)) &&
	       read_number(colon ? colon + 1 : text, strchr(text, 0), UINT32_MAX - 1,
	                   &address->svm_port);
}

static bool read_unix(const char *path, struct key_address *out)
{
	struct sockaddr_un *address = (struct sockaddr_un *)&out->storage;

	address->sun_family = AF_UNIX;
	out->size = sizeof(*address);
	return *path == '/' && memccpy(address->sun_path, path, 0, sizeof(address->sun_path));
}

static bool read_ip(const char *text, struct key_address *out)
{
	struct sockaddr_in6 *six = (struct sockaddr_in6 *)&out->storage;
	struct sockaddr_in *four = (struct sockaddr_in *)&out->storage;
	const char *colon = strrchr(text, ':');
	_cleanup_free_ char *host = NULL;
	uint32_t port;

	if (!colon || !read_number(colon + 1, strchr(colon, 0), UINT16_MAX, &port))
		return false;
	if (*text == '[' && colon[-1] == ']') {
		host = xstrndup(text + 1, colon - text - 2);
		*six = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
		out->size = sizeof(*six);
		return inet_pton(AF_INET6, host, &six->sin6_addr) == 1;
	}
	host = xstrndup(text, colon - text);
	*four = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	out->size = sizeof(*four);
	return inet_pton(AF_INET, host, &four->sin_addr) == 1;
}

int key_address_parse(const char *text, struct key_address *out, struct error *err)
{
	bool sound;

	*out = (struct key_address){};
	if (text_starts_with(text, "vsock:"))
		sound = read_vsock(text + strlen("vsock:"), out);
	else if (text_starts_with(text, "unix:"))
		sound = read_unix(text + strlen("unix:"), out);
	else
		sound = read_ip(text, out);
	if (sound)
		return 0;
	return error_set(err, EINVAL,
	                 "'%.120s' is not IPV4:PORT, [IPV6]:PORT, vsock:[CID:]PORT or unix:/PATH "
	                 "of up to 107 bytes",
	                 text);
}
