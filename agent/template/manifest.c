/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/manifest.h"

#include <string.h>

#include "agent/template/layout.h"
#include "agent/template/store.h"
#include "base/text.h"
#include "schemas/guest_protocol.h"

static bool are_strings(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_string(json_array_get(list, i)))
			return false;
	return json_is_array(list);
}

static bool are_files(json_t *files)
{
	const char *path;
	json_t *file;

	json_object_foreach(files, path, file) {
		const char *name = text_starts_with(path, FOLDER_SNAPSHOT "/")
		                           ? path + sizeof(FOLDER_SNAPSHOT)
		                           : path;

		if (!store_is_name(name, MANIFEST_FILE_NAME_MAX) ||
		    !json_is_integer(json_object_get(file, "size")) ||
		    !json_is_string(json_object_get(file, "sha256")))
			return false;
	}
	return json_is_object(files);
}

static bool is_between(json_int_t value, uint64_t least, uint64_t most)
{
	return value >= 0 && (uint64_t)value >= least && (uint64_t)value <= most;
}

static int read_fields(struct manifest *out, struct error *err)
{
	json_t *disk = NULL, *snapshot = NULL, *sealed = json_object_get(out->json, "confidential");
	json_int_t cpus, memory, own_bytes = 0;
	json_error_t error;
	const char *accel;

	if (json_unpack_ex(out->json, &error, 0, "{ss ss si ss sI sI so so s?o s?o}", "name",
	                   &out->name, "created", &out->created, "guest_protocol",
	                   &out->guest_protocol, "accel", &accel, "cpus", &cpus, "memory_bytes",
	                   &memory, "tenants", &out->tenants, "files", &out->files, "root_disk",
	                   &disk, "snapshot", &snapshot) < 0 ||
	    (disk &&
	     json_unpack_ex(disk, &error, 0, "{ss sI so}", "source", &out->source, "own_disk_bytes",
	                    &own_bytes, "environment", &out->environment) < 0) ||
	    (sealed && json_unpack_ex(sealed, &error, 0, "{ss ss}", "platform", &out->platform,
	                              "command_line", &out->command_line) < 0) ||
	    (snapshot && json_unpack_ex(snapshot, &error, 0, "{ss ss s?s s?s}", "runtime",
	                                &out->runtime, "vmm", &out->vmm, "cpu_model",
	                                &out->cpu_model, "cpu_features", &out->cpu_features) < 0))
		return error_set(err, EBADMSG, FILE_MANIFEST ": %s", error.text);
	out->emulated = !strcmp(accel, "tcg");
	out->cpus = (uint32_t)cpus;
	out->memory_bytes = memory;
	out->own_disk_bytes = own_bytes;
	if ((!out->emulated && strcmp(accel, "kvm") != 0) ||
	    !is_between(cpus, 1, TEMPLATE_CPUS_MAX) ||
	    !is_between(memory, TEMPLATE_MEMORY_MIN, TEMPLATE_BYTES_MAX) ||
	    !is_between(own_bytes, 0, TEMPLATE_BYTES_MAX) || !are_strings(out->tenants) ||
	    (disk && !are_strings(out->environment)) || !are_files(out->files) ||
	    (snapshot && !out->emulated && (!out->cpu_model || !out->cpu_features)))
		return error_set(err, EBADMSG, FILE_MANIFEST " holds a value that no build writes");
	return 0;
}

static int read_manifest(struct manifest *out, struct error *err)
{
	json_int_t version = json_integer_value(json_object_get(out->json, "version"));
	int r;

	if (version > MANIFEST_VERSION)
		return error_set(err, EPROTONOSUPPORT,
		                 "its format is version %lld, and this release reads %d", version,
		                 MANIFEST_VERSION);
	if (version < 1)
		return error_set(err, EBADMSG, FILE_MANIFEST " has no version");
	r = read_fields(out, err);
	if (!r && out->guest_protocol > GUEST_PROTOCOL_VERSION)
		return error_set(err, EPROTONOSUPPORT,
		                 "its guest speaks protocol %d, and this release %d",
		                 out->guest_protocol, GUEST_PROTOCOL_VERSION);
	return r;
}

int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err)
{
	json_error_t error;
	int r;

	*out = (struct manifest){ .json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error) };
	if (!out->json)
		return error_set(err, EBADMSG, FILE_MANIFEST ":%d:%d: %s", error.line, error.column,
		                 error.text);
	r = read_manifest(out, err);
	if (r < 0)
		manifest_free(out);
	return r;
}

void manifest_free(struct manifest *manifest)
{
	json_decref(manifest->json);
	*manifest = (struct manifest){};
}
