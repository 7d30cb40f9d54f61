/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of a build. */
#include <inttypes.h>

#include "agent/image/image.h"
#include "agent/paths/paths.h"
#include "agent/sealed/folder.h"
#include "agent/template/contents.h"
#include "agent/template/disk.h"
#include "agent/template/host.h"
#include "agent/template/kit.h"
#include "agent/template/layout.h"
#include "agent/template/progress.h"
#include "agent/template/saved.h"
#include "agent/template/secrets.h"
#include "agent/template/warm_up.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "evidence/event_time.h"
#include "schemas/guest_protocol.h"

struct draft {
	const struct build_plan *plan;
	const char *folder;
	int dir;
	json_t *json;
	struct manifest manifest; /* `json`, as it was last written */
	struct image image;
	struct scanner scanner;
	struct progress progress;
};

static void draft_free(struct draft *draft)
{
	progress_end_line(&draft->progress);
	json_decref(draft->json);
	manifest_free(&draft->manifest);
	image_free(&draft->image);
	scanner_free(&draft->scanner);
}

/* NULL if one of them is not UTF-8. */
static json_t *json_strings(const char *const *texts)
{
	json_auto_t *list = json_array();

	for (; texts && *texts; texts++)
		if (json_array_append_new(list, json_string(*texts)) < 0)
			return NULL;
	return json_incref(list);
}

static int describe(struct draft *draft, struct error *err)
{
	const struct build_plan *plan = draft->plan;
	struct time_text created = event_time_format(clock_ns(CLOCK_REALTIME), 9);

	draft->json = json_pack(
		"{si ss ss ss si ss si sI so so s{}}", "version", MANIFEST_VERSION, "name",
		plan->name, "created", created.text, "built_by", "corpoclaw " CORPOCLAW_VERSION,
		"guest_protocol", GUEST_PROTOCOL_VERSION, "accel", plan->emulated ? "tcg" : "kvm",
		"cpus", (int)plan->cpus, "memory_bytes", (json_int_t)plan->memory_bytes, "tenants",
		json_strings(strings_list(&plan->tenants)), "allowed_secrets",
		json_strings(strings_list(&plan->allowed_secrets)), "files");
	return draft->json ? 0 : error_set(err, EINVAL, "a tenant's name is not UTF-8");
}

static int describe_snapshot(struct draft *draft, struct error *err)
{
	const struct build_plan *plan = draft->plan;
	struct cpu_identity cpu = cpu_identify();
	struct corpoclaw_message vmm;
	int r = vmm_identify(plan->runtime, &vmm, err);

	if (r < 0)
		return r;
	if (json_object_set_new(draft->json, "snapshot",
	                        json_pack("{ss ss ss* ss*}", "runtime", plan->runtime, "vmm",
	                                  vmm.text, "cpu_model", plan->emulated ? NULL : cpu.model,
	                                  "cpu_features", plan->emulated ? NULL : cpu.features)) <
	    0)
		return error_set(err, EINVAL, "%s tells its version in bytes that are not UTF-8",
		                 plan->runtime);
	return 0;
}

/* It is read back, so that no build leaves a manifest that a start would refuse. */
static int write_manifest(struct draft *draft, struct error *err)
{
	_cleanup_free_ char *json = json_dumps(draft->json, JSON_INDENT(2));
	_cleanup_free_ char *text = xasprintf("%s\n", json);
	int r = strlen(text) > MANIFEST_SIZE_MAX
	                ? -EFBIG
	                : file_replace(draft->dir, FILE_MANIFEST, text, strlen(text), 0400, false);

	if (r < 0)
		return error_errno(err, r, "cannot write " FILE_MANIFEST);
	manifest_free(&draft->manifest);
	return manifest_parse(text, strlen(text), &draft->manifest, err);
}

static int add_kernel(struct draft *draft, struct error *err)
{
	_cleanup_free_ char *found = NULL;
	int r = draft->plan->kernel ? 0 : kit_find_kernel(paths_lib_dir(), &found, err);

	progress_step(&draft->progress, "Unpacking the kernel", 0);
	return r ?: kit_make(found ?: draft->plan->kernel, paths_lib_dir(), draft->dir, err);
}

static int add_sealed(struct draft *draft, struct error *err)
{
	const struct sealed_guest *guest = draft->plan->sealed;

	json_object_set_new(draft->json, "confidential",
	                    json_pack("{ss ss}", "platform", guest->platform, "command_line",
	                              guest->command_line));
	progress_step(&draft->progress, "Copying the guest", 0);
	return sealed_copy_files(draft->plan->sealed_dir, draft->dir, err);
}

static int open_image(struct draft *draft, struct error *err)
{
	_cleanup_free_ char *directory = getcwd(NULL, 0);
	const struct image_request request = { .reference = draft->plan->image,
		                               .directory = directory ?: "/",
		                               .user = &(struct identity){},
		                               .state_dir = draft->plan->state_dir,
		                               .lib_dir = paths_lib_dir() };

	progress_step(&draft->progress, "Fetching the image", 0);
	return image_open(&request, &draft->image, err);
}

static int add_disks(struct draft *draft, struct error *err)
{
	const struct build_plan *plan = draft->plan;
	_cleanup_free_ char *origin = text_escaped(plan->image ?: plan->folder);
	struct disk_source source;
	int r;

	if (json_object_set_new(
		    draft->json, "root_disk",
		    json_pack("{ss ss* sI so}", "source", origin, "image_digest",
	                      draft->image.digest, "own_disk_bytes", (json_int_t)plan->disk_bytes,
	                      "environment",
	                      json_strings((const char *const *)draft->image.environment))) < 0)
		return error_set(err, EINVAL, "the image's environment is not UTF-8");
	r = disk_open_source(plan->folder ?: draft->image.root, &source, err);
	if (!r) {
		progress_step(&draft->progress, "Making the root disk", source.bytes);
		r = disk_make_root(draft->folder, &source, &draft->progress.meter, err);
	}
	closep(&source.tree);
	r = r ?: disk_add_hooks(draft->folder, &plan->hooks, err);
	r = r ?: disk_make_empty(draft->folder, plan->disk_bytes, err);
	return r ?: file_seal(draft->dir, FILE_ROOT_DISK, err);
}

static void report_finding(struct draft *draft, const char *file, const struct finding *finding)
{
	_cleanup_free_ char *path = strcmp(file, FILE_ROOT_DISK)
	                                    ? NULL
	                                    : disk_find_path(draft->folder, finding->offset);
	_cleanup_free_ char *line = xasprintf(
		"found %s in %s at offset %" PRIu64 "%s%s; its id is %s", finding->kind, file,
		finding->offset, path ? ", in the file " : "", path ?: "", finding->id);
	_cleanup_free_ char *shown = text_escaped(line);

	progress_end_line(&draft->progress);
	fprintf(stderr, "corpoclaw: %s\n", shown);
}

static int scan(struct draft *draft, const char *title, const struct strings *files,
                struct error *err)
{
	struct scanner *scanner = &draft->scanner;
	size_t found = 0;

	progress_step(&draft->progress, title, contents_data_bytes(draft->dir, files));
	for (size_t i = 0; i < files->count; i++) {
		struct stat status;
		_cleanup_close_ int fd = tree_open_file(draft->dir, files->items[i], &status);
		int r = fd < 0 ? fd : scanner_read_file(scanner, fd, &draft->progress.meter);

		if (r < 0)
			return error_errno(err, r, "cannot read %s", files->items[i]);
		for (size_t j = 0; j < scanner->count; j++)
			report_finding(draft, files->items[i], &scanner->findings[j]);
		found += scanner->count;
		scanner_reset(scanner);
	}
	if (!found)
		return 0;
	return error_set(
		err, ECANCELED,
		"every clone would hold that, so the template is refused; keep secrets out "
		"of it and pass them to each run, or give --allow-secret ID for what is none");
}

static int scan_root(struct draft *draft, struct error *err)
{
	char *files[] = { FILE_ROOT_DISK, FILE_MANIFEST };

	return scan(draft, "Scanning the root disk", &(struct strings){ files, ARRAY_SIZE(files) },
	            err);
}

static int add_snapshot(struct draft *draft, struct error *err)
{
	_cleanup_strings_ struct strings all = {}, saved = {};
	int r;

	progress_step(&draft->progress,
	              draft->plan->warm_ups.count ? "Booting and warming up" : "Booting", 0);
	if (mkdirat(draft->dir, FOLDER_SNAPSHOT, 0700) < 0)
		return error_errno(err, errno, "cannot make a folder for the snapshot");
	r = warm_up_run(draft->plan, err) ?: contents_list(draft->dir, &all, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < all.count; i++)
		if (text_path_below(all.items[i], FOLDER_SNAPSHOT) ||
		    !strcmp(all.items[i], FILE_OWN_DISK))
			strings_add(&saved, xstrdup(all.items[i]));
	progress_step(&draft->progress, "Storing the snapshot",
	              contents_data_bytes(draft->dir, &saved));
	return saved_take_back(draft->dir, &draft->manifest, &draft->progress.meter, err)
	               ?: scan(draft, "Scanning the snapshot", &saved, err);
}

static int add_checksums(struct draft *draft, struct error *err)
{
	_cleanup_strings_ struct strings paths = {};
	int r = contents_list(draft->dir, &paths, err);
	json_t *files = NULL;

	progress_step(&draft->progress, "Taking checksums",
	              contents_data_bytes(draft->dir, &paths));
	r = r ?: contents_hash(draft->dir, &files, &draft->progress.meter, err);
	json_object_set_new(draft->json, "files", files);
	for (size_t i = 0; !r && i < paths.count; i++)
		r = file_seal(draft->dir, paths.items[i], err);
	r = r ?: write_manifest(draft, err) ?: file_seal(draft->dir, FILE_MANIFEST, err);
	return r ?: contents_check(draft->dir, &draft->manifest, CHECK_JUST_HASHED, err);
}

int draft_fill(const struct build_plan *plan, const char *folder, int dir, struct error *err)
{
	bool has_disk = plan->image || plan->folder;
	const struct {
		int (*take)(struct draft *draft, struct error *err);
		bool wanted;
		unsigned int shown; /* as this many steps */
	} stages[] = {
		{ describe, true, 0 },
		{ describe_snapshot, plan->runtime, 0 },
		{ add_kernel, !plan->sealed, 1 },
		{ add_sealed, plan->sealed, 1 },
		{ open_image, plan->image, 1 },
		{ add_disks, has_disk, 1 },
		{ write_manifest, true, 0 },
		{ scan_root, has_disk, 1 },
		{ add_snapshot, plan->runtime, 3 },
		{ add_checksums, true, 1 },
	};
	_cleanup_(draft_free) struct draft draft = { .plan = plan, .folder = folder, .dir = dir };
	unsigned int steps = 0;
	int r = 0;

	strings_extend(&draft.scanner.allowed, strings_list(&plan->allowed_secrets));
	for (char **entry = environ; *entry; entry++)
		scanner_learn(&draft.scanner, *entry);
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++)
		steps += stages[i].wanted * stages[i].shown;
	draft.progress = progress_begin(steps);
	for (size_t i = 0; !r && i < ARRAY_SIZE(stages); i++)
		r = stages[i].wanted ? stages[i].take(&draft, err) : 0;
	if (!r)
		progress_complete(&draft.progress);
	return r;
}
