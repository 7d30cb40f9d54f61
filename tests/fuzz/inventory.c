/* SPDX-License-Identifier: Apache-2.0 */
/* What parses must be written back as something that parses and stays inside the workspace. */
#include <string.h>

#include "agent/workspace/guards.h"
#include "agent/workspace/inventory.h"

/* Random bytes seldom make a first line, so half of the inputs are given one. */
static const char header[] =
	"{\"version\":1,\"id\":\"a\",\"workspace\":\"/w\",\"reason\":\"\","
	"\"time_ns\":1,\"uid\":1,\"gid\":1,\"live\":false,\"policies\":[],"
	"\"protected\":[],\"changes\":1}\n{\"number\":0,\"old\":{\"mode\":0,\"size\":0},"
	"\"new\":{\"mode\":33188,\"size\":1},\"mtime\":[1,1],\"link_group\":0,"
	"\"conflict\":false,\"errno\":0,\"path\":\"";

static bool reformat(const struct buffer *text, struct buffer *out)
{
	_cleanup_fclose_ FILE *input = fmemopen(text->data, text->size, "r");
	_cleanup_inventory_ struct inventory inventory = {};
	_cleanup_changes_ struct changes changes = {};

	if (inventory_parse(input, &inventory, &changes, NULL) < 0)
		return false;
	for (size_t i = 0; i < changes.count; i++) {
		const char *path = changes.items[i].path;

		if (*path == '/' || !strncmp(path, "../", 3) || strstr(path, "/../"))
			abort();
		free(path_folded(path));
	}
	inventory_format(&inventory, &changes, out);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_buffer_ struct buffer text = {}, once = {}, twice = {};

	buffer_printf(&text, "%s", size % 2 ? header : " ");
	buffer_append(&text, data, size);
	buffer_printf(&text, "%s", size % 2 ? "\"}" : "");
	if (reformat(&text, &once) &&
	    (!reformat(&once, &twice) || strcmp(once.data, twice.data) != 0))
		abort();
	return 0;
}
