/* SPDX-License-Identifier: Apache-2.0 */
/* Talks to a model's registry, so that root need not. It can write to no file. */
#include <curl/curl.h>
#include <string.h>

#include "agent/confine/confine.h"
#include "agent/model/fetch/protocol.h"
#include "base/fd.h"
#include "sinks/confine.h"

#define ORDER_MAX (8U << 20)
#define ACCEPT "Accept: application/vnd.docker.distribution.manifest.v2+json, */*"
#define HTTP_PARTIAL 206
#define HTTP_UNAUTHORIZED 401
#define HTTP_NOT_FOUND 404

struct transfer {
	CURL *curl;
	unsigned long long unwanted; /* bytes that a server which knows no ranges sends first */
};

static long status_of(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t pass_on(const char *data, _unused_ size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	size_t skipped =
		status_of(transfer->curl) == HTTP_PARTIAL ? 0 : MIN(transfer->unwanted, size);

	transfer->unwanted -= skipped;
	return fd_write_all(FETCH_BODY_FD, data + skipped, size - skipped) < 0 ? 0 : size;
}

static void follow_order(CURL *curl, const struct buffer *order)
{
	const char *proxy = order->data, *direct = proxy + strlen(proxy) + 1;
	char *roots = strchr(direct, '\0') + 1;

	curl_easy_setopt(curl, CURLOPT_PROXY, proxy);
	curl_easy_setopt(curl, CURLOPT_NOPROXY, direct);
	if (!*roots)
		return;
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
	                 (&(struct curl_blob){ roots, strlen(roots), CURL_BLOB_COPY }));
}

static int complain(const char *url, long status, const char *cause)
{
	if (status == HTTP_NOT_FOUND)
		cause = "the registry does not have it";
	if (status == HTTP_UNAUTHORIZED)
		cause = "the registry wants a login; use `ollama pull`, then `corpoclaw model "
			"import`";
	dprintf(FETCH_COMPLAINTS_FD, "%s: %s", url, cause);
	return EXIT_FAILURE;
}

static int get(const char *url, unsigned long long offset, const struct buffer *order)
{
	struct transfer transfer = { curl_easy_init(), offset };
	struct curl_slist accept = { .data = ACCEPT };
	char cause[CURL_ERROR_SIZE] = "", range[32];
	CURL *curl = transfer.curl;
	CURLcode code;

	if (!curl)
		return complain(url, 0, "libcurl does not start");
	snprintf(range, sizeof(range), "%llu-", offset);
	follow_order(curl, order);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https");
	curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "https");
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1024L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "corpoclaw/" CORPOCLAW_VERSION);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &accept);
	curl_easy_setopt(curl, CURLOPT_RANGE, offset ? range : NULL);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, pass_on);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
	code = curl_easy_perform(curl);
	if (code)
		complain(url, status_of(curl), *cause ? cause : curl_easy_strerror(code));
	curl_easy_cleanup(curl);
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	_cleanup_buffer_ struct buffer order = {};

	if (argc != 3 || fd_read_all(FETCH_ORDER_FD, ORDER_MAX, &order) < 0) {
		fputs("This program is a part of `corpoclaw model pull`.\n", stderr);
		return 2;
	}
	buffer_append(&order, "\0", 2); /* so that it has its three parts, whatever came */
	if (sink_confine(HELPER_FIRST_ID + getpid()) < 0)
		return complain(argv[1], 0, "cannot give up root");
	return get(argv[1], strtoull(argv[2], NULL, 10), &order);
}
