/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/manifest.h"

#include <jansson.h>
#include <seccomp.h>
#include <string.h>

#include "agent/confine/confine.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/text.h"

#define OLLAMA_LAYER "application/vnd.ollama.image."

struct answer {
	int result;
	struct error err;
	struct model_blobs blobs;
};

/* Ollama takes the digest's own spelling for the file's name, so only one will do. */
static bool is_sound(const struct model_blob *blob)
{
	struct model_digest parsed;

	return memchr(blob->digest.text, '\0', sizeof(blob->digest.text)) &&
	       model_parse_digest(blob->digest.text, &parsed, NULL) == 0 &&
	       !strcmp(parsed.text, blob->digest.text) && blob->bytes <= MODEL_BLOB_BYTES_MAX;
}

static int add_blob(const json_t *entry, struct model_blobs *out, struct error *err)
{
	const json_t *size = json_object_get(entry, "size");
	const char *digest = json_member_text(entry, "digest");
	struct model_blob blob = { .bytes = json_integer_value(size) };

	if (strlen(digest) < sizeof(blob.digest.text))
		memcpy(blob.digest.text, digest, strlen(digest) + 1);
	if (!json_is_integer(size) || !is_sound(&blob))
		return error_set(err, EBADMSG,
		                 "each blob needs a SHA-256 digest, and a size of up to 4 TiB");
	for (size_t i = 0; i < out->count; i++)
		if (!strcmp(out->items[i].digest.text, digest))
			return out->items[i].bytes == blob.bytes
			               ? 0
			               : error_set(err, EBADMSG, "it gives %s two sizes", digest);
	if (out->count == MODEL_BLOBS_MAX)
		return error_set(err, E2BIG, "the limit is %d blobs", MODEL_BLOBS_MAX);
	out->items[out->count++] = blob;
	return 0;
}

int model_manifest_parse(const char *text, size_t size, struct model_blobs *out, struct error *err)
{
	json_error_t fault;
	json_auto_t *root = json_loadb(text ?: "", size, JSON_REJECT_DUPLICATES, &fault);
	const json_t *layers = json_object_get(root, "layers");
	bool has_weights = false;
	int r;

	out->count = 0;
	if (!root)
		return error_set(err, EBADMSG, "line %d: %s", fault.line, fault.text);
	if (json_integer_value(json_object_get(root, "schemaVersion")) != 2)
		return error_set(err, EBADMSG, "its schemaVersion is not 2");
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const char *type = json_member_text(json_array_get(layers, i), "mediaType");

		has_weights |=
			!strcmp(type, OLLAMA_LAYER "model") || !strcmp(type, OLLAMA_LAYER "tensor");
	}
	if (!has_weights)
		return error_set(err, EBADMSG,
		                 "it has no weights for Ollama; is it a cloud model, or an image?");
	r = add_blob(json_object_get(root, "config"), out, err);
	for (size_t i = 0; !r && i < json_array_size(layers); i++)
		r = add_blob(json_array_get(layers, i), out, err);
	return r;
}

static _Noreturn void serve(int channel, pid_t parent, const struct buffer *text,
                            struct answer *answer)
{
	static const int calls[] = { SCMP_SYS(write) };
	const struct confinement confinement = { .id = HELPER_FIRST_ID + getpid(),
		                                 .parent = parent,
		                                 .calls = calls,
		                                 .call_count = ARRAY_SIZE(calls) };

	json_object_seed(0);
	if (confine_shed_inheritance(&channel, 1) < 0 || confine_process(&confinement) < 0)
		_exit(EXIT_FAILURE);
	answer->result = model_manifest_parse(text->data, text->size, &answer->blobs, &answer->err);
	_exit(fd_write_all(channel, answer, sizeof(*answer)) < 0);
}

int model_manifest_parse_confined(const struct buffer *text, struct model_blobs *out,
                                  struct error *err)
{
	_cleanup_free_ struct answer *answer = xcalloc(1, sizeof(*answer));
	_cleanup_close_ int channel = -1;
	pid_t parent = getpid(), child = confine_fork(&channel);
	bool sound;

	if (child < 0)
		return error_errno(err, child, "cannot start a process");
	if (!child)
		serve(channel, parent, text, answer);
	sound = fd_read_exact(channel, answer, sizeof(*answer)) == 0 &&
	        answer->blobs.count <= MODEL_BLOBS_MAX;
	confine_end_child(&child);
	for (size_t i = 0; sound && i < answer->blobs.count; i++)
		sound = is_sound(&answer->blobs.items[i]);
	if (!sound)
		return error_set(err, EIO, "the process that reads it has failed");
	if (answer->result)
		return error_set(err, EBADMSG, "%.500s", answer->err.message);
	*out = answer->blobs;
	return 0;
}
