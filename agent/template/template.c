/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/template.h"

#include "agent/sealed/folder.h"
#include "agent/template/kit.h"
#include "agent/template/layout.h"
#include "agent/template/stored.h"
#include "agent/workspace/content.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"

struct template_private {
	struct stored stored;
	char *state_dir;
	struct strings environment;
};

static struct stored *begin(struct template *out, const char *state_dir)
{
	*out = (struct template){ .cpus = TEMPLATE_DEFAULT_CPUS,
		                  .memory_bytes = TEMPLATE_DEFAULT_MEMORY,
		                  .private = xcalloc(1, sizeof(*out->private)) };
	*out->private =
		(struct template_private){ .stored = STORED_INIT, .state_dir = xstrdup(state_dir) };
	return &out->private->stored;
}

static char *copy(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

static void describe_sealed(struct template *out, const struct manifest *manifest,
                            const char *folder)
{
	out->sealed.platform = manifest->platform;
	out->sealed.command_line = manifest->command_line;
	if (json_object_get(manifest->files, FILE_FIRMWARE))
		out->sealed.firmware = path_join(folder, FILE_FIRMWARE);
	for (size_t i = 0; i < SEALED_DISKS; i++) {
		const json_t *file = json_object_get(manifest->files, sealed_disk_files[i]);

		if (file)
			strings_add(&out->sealed.disks, path_join(folder, sealed_disk_files[i]));
		out->sealed.disk_bytes += json_integer_value(json_object_get(file, "size"));
	}
}

static int finish(struct template *out, const char *name, int r)
{
	struct template_private *private = out->private;
	const struct manifest *manifest = &private->stored.manifest;
	const char *folder = private->stored.folder.path;

	if (r < 0) {
		template_close(out);
		return r;
	}
	out->kernel = path_join(folder, FILE_KERNEL);
	out->initramfs = path_join(folder, FILE_INITRAMFS);
	if (!name)
		return 0;
	out->name = xstrdup(name);
	out->digest = copy(private->stored.digest);
	out->runtime = copy(manifest->runtime);
	out->emulated = manifest->emulated;
	out->cpus = manifest->cpus;
	out->memory_bytes = manifest->memory_bytes;
	out->snapshot = manifest->runtime ? path_join(folder, FOLDER_SNAPSHOT) : NULL;
	if (manifest->platform)
		describe_sealed(out, manifest, folder);
	if (!manifest->source)
		return 0;
	out->root_disk = path_join(folder, FILE_ROOT_DISK);
	out->own_disk_bytes = manifest->own_disk_bytes;
	out->image = xstrdup(manifest->source);
	for (size_t i = 0; i < json_array_size(manifest->environment); i++)
		strings_add(&private->environment,
		            xstrdup(json_string_value(json_array_get(manifest->environment, i))));
	out->environment = (char **)strings_list(&private->environment);
	return 0;
}

int template_open_kernel(const char *state_dir, const char *lib_dir, const char *configured,
                         struct template *out, struct error *err)
{
	struct stored *stored = begin(out, state_dir);
	_cleanup_free_ char *kernel = NULL;
	int r = kit_choose_kernel(lib_dir, configured, &kernel, err)
	                ?: kit_hold(state_dir, kernel, lib_dir, &stored->folder, err);

	return finish(out, NULL, r);
}

static int check_tenant(const json_t *tenants, const char *name, const char *tenant,
                        struct error *err)
{
	if (!json_array_size(tenants))
		return 0;
	for (size_t i = 0; tenant && i < json_array_size(tenants); i++)
		if (!strcmp(json_string_value(json_array_get(tenants, i)), tenant))
			return 0;
	return error_set(err, EACCES,
	                 "the template '%s' is not for the tenant '%s'; root can build it again "
	                 "with that --tenant",
	                 name, tenant ?: "");
}

int template_describe(const char *state_dir, const char *name, const char *tenant,
                      struct template *out, struct error *err)
{
	struct stored *stored = begin(out, state_dir);
	int r = stored_open(state_dir, name, false, stored, err);

	return finish(out, name, r ?: check_tenant(stored->manifest.tenants, name, tenant, err));
}

int template_open(const char *state_dir, const char *name, const char *tenant, struct template *out,
                  struct error *err)
{
	int r = template_describe(state_dir, name, tenant, out, err)
	                ?: stored_check(&out->private->stored, CHECK_IF_CHANGED, err);

	if (r < 0)
		template_close(out);
	return r;
}

int template_open_draft(const char *state_dir, const char *name, struct template *out,
                        struct error *err)
{
	struct stored *stored = begin(out, state_dir);

	return finish(out, name, stored_open(state_dir, name, true, stored, err));
}

int template_check_host(const struct template *template, const char *vmm, struct error *err)
{
	return stored_check_host(&template->private->stored, vmm, err);
}

int template_make_disk(const struct template *template, bool restored, const char *folder,
                       uint32_t owner, char **path, struct error *err)
{
	const struct stored *stored = &template->private->stored;
	const char *source = restored && stored->digest ? FILE_OWN_DISK : FILE_EMPTY_DISK;
	_cleanup_free_ char *target =
		path_join(stored->digest ? folder : stored->folder.path, FILE_OWN_DISK);
	struct stat status;
	_cleanup_close_ int from = tree_open_file(stored->folder.fd, source, &status), to = -1;
	int r;

	if (from < 0)
		return error_errno(err, from, "cannot read the template's %s", source);
	to = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return error_errno(err, errno, "cannot make %s", target);
	r = fchown(to, owner, owner) < 0 ? -errno : content_copy(from, to, status.st_size);
	if (r < 0) {
		unlink(target);
		return error_errno(err, r, "cannot fill %s", target);
	}
	*path = TAKE_PTR(target);
	return 0;
}

static bool has_lost_its_name(const struct template *template)
{
	_cleanup_free_ char *current =
		template_peek_digest(template->private->state_dir, template->name);

	return !current || !template->digest || strcmp(current, template->digest) != 0;
}

void template_close(struct template *template)
{
	struct template_private *private = template->private;
	char *const texts[] = {
		template->name,     template->digest,    template->runtime,
		template->kernel,   template->initramfs, template->root_disk,
		template->snapshot, template->image,     template->sealed.firmware
	};

	if (!private)
		return;
	stored_close(&private->stored);
	if (template->name && has_lost_its_name(template))
		store_sweep(private->state_dir);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free(texts[i]);
	strings_free(&template->sealed.disks);
	strings_free(&private->environment);
	free(private->state_dir);
	free(private);
	*template = (struct template){};
}
