/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "agent/model/source.h"
#include "base/alloc.h"

/* An accepted name is a path of five plain parts, and its spelling reads as the same name. */
static inline bool model_name_check(const char *text)
{
	_cleanup_free_ char *path = NULL;
	struct model_name name, again;
	size_t slashes = 0;

	if (model_parse_name(text, &name, NULL) < 0)
		return false;
	path = model_layout_manifest(&name);
	for (const char *at = path; *at; at++)
		slashes += *at == '/';
	if (slashes != 4 || strstr(path, "/.") || strstr(path, "//") ||
	    strpbrk(path, "?#@% \\\"\n"))
		abort();
	if (model_parse_name(name.text, &again, NULL) < 0 || strcmp(again.text, name.text) != 0 ||
	    model_parse_name(name.key, &again, NULL) < 0 || strcmp(again.key, name.key) != 0)
		abort();
	return true;
}

/* An accepted manifest names each blob once, by what is safe as a file's name. Gives their count.
 */
static inline size_t model_manifest_check(const char *text, size_t size)
{
	_cleanup_free_ struct model_blobs *blobs = xcalloc(1, sizeof(*blobs));
	struct error err = {};

	if (model_manifest_parse(text, size, blobs, &err) < 0) {
		if (!*err.message)
			abort();
		return 0;
	}
	for (size_t i = 0; i < blobs->count; i++) {
		const char *digest = blobs->items[i].digest.text;

		if (strncmp(digest, "sha256:", 7) != 0 ||
		    strspn(digest + 7, "0123456789abcdef") != 64 ||
		    blobs->items[i].bytes > MODEL_BLOB_BYTES_MAX)
			abort();
		for (size_t j = 0; j < i; j++)
			if (!strcmp(digest, blobs->items[j].digest.text))
				abort();
	}
	return blobs->count;
}
