/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/record.h"

#include <jansson.h>

#include "base/alloc.h"
#include "base/fd.h"

#define RECORD_VERSION 1
#define RECORD_MAX (4U << 20)

static int read_blob(json_t *entry, struct model_blob *out)
{
	const char *digest;
	json_int_t bytes;

	if (json_unpack(entry, "{ss sI}", "digest", &digest, "bytes", &bytes) < 0 || bytes < 0)
		return -EBADMSG;
	out->bytes = bytes;
	return model_parse_digest(digest, &out->digest, NULL);
}

int model_record_read(int fd, struct model_record *out)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = fd_read_all(fd, RECORD_MAX, &text), version;
	json_auto_t *root = json_loadb(text.data ?: "", text.size, 0, NULL);
	json_t *blobs, *tenants;
	const char *name;
	json_int_t added;

	out->hold = fd;
	if (r < 0 ||
	    json_unpack(root, "{si ss sI so so}", "version", &version, "name", &name, "added",
	                &added, "tenants", &tenants, "blobs", &blobs) < 0 ||
	    version != RECORD_VERSION || !json_is_array(tenants) || !json_array_size(blobs))
		return r ?: -EBADMSG;
	out->added = added;
	for (size_t i = 0; i < json_array_size(tenants); i++)
		strings_add(&out->tenants,
		            xstrdup(json_string_value(json_array_get(tenants, i)) ?: ""));
	for (size_t i = 0; !r && i < json_array_size(blobs); i++)
		r = read_blob(json_array_get(blobs, i), ARRAY_PUSH(out->blobs, out->blob_count));
	return r ?: model_parse_name(name, &out->name, NULL);
}

char *model_record_text(const struct model_record *record)
{
	json_t *blobs = json_array(), *tenants = json_array();
	json_auto_t *root =
		json_pack("{si ss sI so so}", "version", RECORD_VERSION, "name", record->name.text,
	                  "added", (json_int_t)record->added, "tenants", tenants, "blobs", blobs);

	/* Never left out, since an empty list would admit everybody. */
	for (size_t i = 0; i < record->tenants.count; i++)
		json_array_append_new(tenants,
		                      json_string(record->tenants.items[i]) ?: json_string(""));
	for (size_t i = 0; i < record->blob_count; i++)
		json_array_append_new(blobs,
		                      json_pack("{ss sI}", "digest", record->blobs[i].digest.text,
		                                "bytes", (json_int_t)record->blobs[i].bytes));
	return json_dumps(root, JSON_INDENT(1));
}

void model_record_free(struct model_record *record)
{
	closep(&record->hold);
	free(record->blobs);
	strings_free(&record->tenants);
	*record = (struct model_record)MODEL_RECORD_INIT;
}

void model_records_free(struct model_records *records)
{
	for (size_t i = 0; i < records->count; i++)
		model_record_free(&records->items[i]);
	free(records->items);
}

uint64_t model_record_bytes(const struct model_record *record)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < record->blob_count; i++)
		bytes += record->blobs[i].bytes;
	return bytes;
}

bool model_record_has_blob(const struct model_record *record, const char *digest)
{
	for (size_t i = 0; i < record->blob_count; i++)
		if (!strcmp(record->blobs[i].digest.text, digest))
			return true;
	return false;
}

bool model_record_admits(const struct model_record *record, const char *tenant)
{
	return !record->tenants.count || strings_have(&record->tenants, tenant);
}
