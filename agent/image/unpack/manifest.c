/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/manifest.h"

#include "agent/image/unpack/bounds.h"
#include "agent/image/unpack/choice.h"
#include "base/alloc.h"

#define LAYOUT_BLOBS "blobs/sha256/"

struct document {
	json_t *json;
	struct digest digest;
};

static void document_free(struct document *document)
{
	json_decref(document->json);
	document->json = NULL;
}

#define _cleanup_document_ _cleanup_(document_free)

/* Replaces `document`. `expected` may be NULL. */
static int read_document(const struct source *source, const char *file, const char *expected,
                         struct document *document, struct error *err)
{
	_cleanup_buffer_ struct buffer bytes = {};
	struct blob blob;
	int r = source_find(source, file, &blob, err);
	_cleanup_close_ int fd = blob.fd;
	json_error_t problem;

	if (r < 0)
		return r;
	if (blob.size > DOCUMENT_MIB_MAX << 20)
		return error_set(err, EFBIG, "%s is larger than %d MiB", file, DOCUMENT_MIB_MAX);
	if (pread(fd, buffer_extend(&bytes, blob.size), blob.size, (off_t)blob.offset) !=
	    (ssize_t)blob.size)
		return error_set(err, EIO, "cannot read all of %s", file);
	document->digest = digest_of(bytes.data, bytes.size);
	if (expected && strcmp(expected, document->digest.text) != 0)
		return error_set(err, EBADMSG, "%s does not match its digest", file);

	buffer_drop_front(&bytes, text_mark_size(bytes.data, bytes.size));
	document_free(document);
	document->json = json_loadb(bytes.data, bytes.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
	                            &problem);
	if (!document->json)
		return error_set(err, EBADMSG, "%s:%d:%d: %s", file, problem.line, problem.column,
		                 problem.text);
	return 0;
}

static int parse_digest(const char *text, struct digest *digest, struct error *err)
{
	if (!digest_is_valid(text))
		return error_set(err, EINVAL, "'%s' is not a SHA-256 digest", text);
	memcpy(digest->text, text, sizeof(digest->text));
	return 0;
}

static int read_blob(const struct source *source, const char *folder, const json_t *descriptor,
                     struct document *document, struct error *err)
{
	_cleanup_free_ char *file = NULL;
	struct digest digest;
	int r = parse_digest(json_member_text(descriptor, "digest"), &digest, err);

	if (r < 0)
		return r;
	file = xasprintf("%s%s", folder, digest_hex(digest.text));
	return read_document(source, file, digest.text, document, err);
}

static int check_layer_list(const json_t *layers, struct error *err)
{
	if (!json_is_array(layers))
		return error_set(err, EINVAL, "its manifest has no list of layers");
	if (json_array_size(layers) > LAYERS_MAX)
		return error_set(err, E2BIG, "it has more than %d layers", LAYERS_MAX);
	return 0;
}

/* `folder` is where the blobs lie. */
static int load_oci(const struct source *source, const char *folder, const struct document *stored,
                    struct manifest *manifest, struct error *err)
{
	const json_t *layers = json_object_get(stored->json, "layers");
	_cleanup_document_ struct document config = {};
	int r = check_layer_list(layers, err);

	r = r ?: read_blob(source, folder, json_object_get(stored->json, "config"), &config, err);
	manifest->digest = stored->digest;
	manifest->config = TAKE_PTR(config.json);
	for (size_t i = 0; r == 0 && i < json_array_size(layers); i++) {
		struct manifest_layer *layer = ARRAY_PUSH(manifest->layers, manifest->layer_count);
		const json_t *descriptor = json_array_get(layers, i);
		const char *type = json_member_text(descriptor, "mediaType");

		if (*type && (!strstr(type, "tar") || strstr(type, "encrypted")))
			return error_set(err, EINVAL, "layer %zu has the unknown type %s", i + 1,
			                 type);
		r = parse_digest(json_member_text(descriptor, "digest"), &layer->digest, err);
		layer->file = xasprintf("%s%s", folder, digest_hex(layer->digest.text));
	}
	return r;
}

static int load_layout(const struct source *source, const char *name, struct document *document,
                       struct manifest *manifest, struct error *err)
{
	for (int depth = 0; depth < INDEX_DEPTH_MAX; depth++) {
		json_t *picked;
		int r = choice_pick(json_object_get(document->json, "manifests"), depth ? "" : name,
		                    &picked, err);

		r = r ?: read_blob(source, LAYOUT_BLOBS, picked, document, err);
		if (r < 0)
			return r;
		if (!json_object_get(document->json, "manifests"))
			return load_oci(source, LAYOUT_BLOBS, document, manifest, err);
	}
	return error_set(err, ELOOP, "its indexes are nested more than %d deep", INDEX_DEPTH_MAX);
}

/* Such an archive's config is named after its digest: HEX.json, sha256:HEX or blobs/sha256/HEX. */
static int read_saved_config(const struct source *source, const char *file, struct document *config,
                             struct error *err)
{
	_cleanup_free_ char *expected = NULL;

	for (const char *at = file; *at && !expected; at++)
		if (strspn(at, "0123456789abcdef") == DIGEST_HEX_LENGTH)
			expected = xasprintf(DIGEST_PREFIX "%.*s", DIGEST_HEX_LENGTH, at);
	return read_document(source, file, expected, config, err);
}

static int load_saved(const struct source *source, const char *name, json_t *list,
                      struct manifest *manifest, struct error *err)
{
	_cleanup_document_ struct document config = {};
	const json_t *files, *digests;
	json_t *picked;
	int r = choice_pick(list, name, &picked, err);

	if (r < 0)
		return r;
	if (strlen(json_member_text(picked, "Config")) > UNPACK_NAME_MAX)
		return error_set(err, ENAMETOOLONG, "the name of its config is too long");
	files = json_object_get(picked, "Layers");
	r = check_layer_list(files, err);
	r = r ?: read_saved_config(source, json_member_text(picked, "Config"), &config, err);
	if (r < 0)
		return r;
	manifest->digest = config.digest;
	manifest->config = TAKE_PTR(config.json);
	digests = json_object_get(json_object_get(manifest->config, "rootfs"), "diff_ids");
	if (json_array_size(digests) != json_array_size(files))
		return error_set(err, EINVAL, "its config and manifest.json list different layers");
	for (size_t i = 0; r == 0 && i < json_array_size(files); i++) {
		struct manifest_layer *layer = ARRAY_PUSH(manifest->layers, manifest->layer_count);

		layer->file = xstrdup(json_string_value(json_array_get(files, i)) ?: "");
		layer->digest_is_of_plain = true;
		r = parse_digest(json_string_value(json_array_get(digests, i)) ?: "",
		                 &layer->digest, err);
	}
	return r;
}

static int load_any(const struct source *source, const char *name, struct manifest *manifest,
                    struct error *err)
{
	_cleanup_document_ struct document top = {};
	int r = read_document(source, "index.json", NULL, &top, err);

	if (r != -ENOENT)
		return r ?: load_layout(source, name, &top, manifest, err);
	r = read_document(source, "manifest.json", NULL, &top, err);
	if (r == -ENOENT)
		return error_set(
			err, r,
			"it has neither index.json nor manifest.json, so it is no OCI layout "
			"and no `docker save` archive");
	if (r < 0)
		return r;
	if (json_is_array(top.json))
		return load_saved(source, name, top.json, manifest, err);
	return load_oci(source, "", &top, manifest, err); /* as skopeo's dir: has it */
}

int manifest_load(const struct source *source, const char *name, struct manifest *manifest,
                  struct error *err)
{
	int r = load_any(source, name, manifest, err);

	if (r == 0 && !choice_runs_here(manifest->config))
		return error_set(err, ENOEXEC, "it is for %s/%s, and this machine is linux/%s",
		                 json_member_text(manifest->config, "os"),
		                 json_member_text(manifest->config, "architecture"),
		                 choice_architecture());
	return r;
}

void image_manifest_free(struct manifest *manifest)
{
	for (size_t i = 0; i < manifest->layer_count; i++)
		free(manifest->layers[i].file);
	free(manifest->layers);
	json_decref(manifest->config);
}
