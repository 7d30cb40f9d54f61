/* SPDX-License-Identifier: Apache-2.0 */
/* The hook's way into each of containerd's runtimes. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/cni/base_spec.h"
#include "agent/cni/setup.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

static const char idle_hook[] =
	"#!/bin/sh\n"
	"# CorpoClaw has left. Delete this once containerd has restarted.\n";

static const char *base_of(const struct setup *setup, const char *runtime)
{
	return containerd_runtime(&setup->containerd, runtime, "base_runtime_spec");
}

static bool is_kata(const struct setup *setup, const char *runtime)
{
	return strstr(containerd_runtime(&setup->containerd, runtime, "runtime_type"), "kata");
}

static char *own_spec(const struct setup *setup, bool kata)
{
	_cleanup_free_ char *config = xstrdup(setup->where.containerd);

	return xasprintf("%s/" OWN_SPEC "%s.json", dirname(config), kata ? "-kata" : "");
}

static bool is_own(const char *path)
{
	return strstr(path, "/" OWN_SPEC);
}

static int hook_spec(struct setup *setup, const char *path, bool kata, struct error *err)
{
	_cleanup_free_ char *program = xasprintf("%s/" HOOK_NAME, setup->where.bin_dir);
	_cleanup_free_ char *entry = base_spec_entry(program, &setup->settings);
	_cleanup_buffer_ struct buffer old = {}, text = {};
	int r = edits_read(path, &old, err);

	if (!entry)
		return error_set(err, EILSEQ, "%s is not UTF-8; rename it", program);
	buffer_append(&text, old.data ?: "", old.size);
	if (is_own(path) && !old.size) {
		r = containerd_tool((const char *[]){ "ctr", "oci", "spec", NULL }, &text, err);
		r = r ?: base_spec_from_default(&text, err);
	}
	r = r ?: base_spec_add(path, &text, entry, kata, err);
	r = r ?: edits_write(&setup->edits, path, &old, &text, "add the hook", err);
	if (r >= 0)
		strings_add(&setup->where.specs, xstrdup(path));
	setup->restart |= r > 0;
	return r;
}

static bool serves_other_than_kata(const struct setup *setup, const struct strings *runtimes,
                                   const char *path)
{
	for (size_t i = 0; i < runtimes->count; i++)
		if (!strcmp(base_of(setup, runtimes->items[i]), path) &&
		    !is_kata(setup, runtimes->items[i]))
			return true;
	return false;
}

static int hook_runtime(struct setup *setup, const struct strings *runtimes, const char *name,
                        struct error *err)
{
	bool kata = is_kata(setup, name), has_base = *base_of(setup, name);
	_cleanup_free_ char *path =
		has_base ? xstrdup(base_of(setup, name)) : own_spec(setup, kata);
	bool shared = kata && serves_other_than_kata(setup, runtimes, path);
	int r = strings_have(&setup->where.specs, path)
	                ? 0
	                : hook_spec(setup, path, kata && !shared, err);

	if (r >= 0 && shared)
		return error_set(
			err, EEXIST,
			"Kata's runtime '%s' needs a hook that would break the other users of "
			"%s; give it a copy of that file",
			name, path);
	return r < 0 || has_base ? r
	                         : containerd_set_base_spec(&setup->containerd, name, path, err);
}

static int save(struct setup *setup, const char *what)
{
	for (size_t i = 0; i < setup->containerd.count; i++) {
		const struct containerd_file *file = &setup->containerd.files[i];
		struct error err;
		int r = file->old.size && !file->text.size
		                ? edits_remove(&setup->edits, file->path, &err)
		                : edits_write(&setup->edits, file->path, &file->old, &file->text,
		                              what, &err);

		if (setup_note(setup, r, &err) < 0)
			return r;
		setup->restart |= r > 0;
	}
	return 0;
}

static bool is_newer(const char *path, const struct timespec *than)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return false;
	return status.st_mtim.tv_sec != than->tv_sec ? status.st_mtim.tv_sec > than->tv_sec
	                                             : status.st_mtim.tv_nsec > than->tv_nsec;
}

/* containerd reads these files only as it starts, which is also when it makes its socket. */
static void compare_ages(struct setup *setup)
{
	struct stat socket;

	if (stat(containerd_socket(&setup->containerd), &socket) < 0)
		return;
	for (size_t i = 0; i < setup->containerd.count; i++)
		setup->restart |= is_newer(setup->containerd.files[i].path, &socket.st_mtim);
	for (size_t i = 0; i < setup->where.specs.count; i++)
		setup->restart |= is_newer(setup->where.specs.items[i], &socket.st_mtim);
}

void setup_add_hooks(struct setup *setup)
{
	_cleanup_(strings_free) struct strings runtimes = {};
	struct error err;

	containerd_list_runtimes(&setup->containerd, &runtimes);
	for (size_t i = 0; i < runtimes.count; i++)
		setup_note(setup, hook_runtime(setup, &runtimes, runtimes.items[i], &err), &err);
	save(setup, "set base_runtime_spec where a runtime has none");
	compare_ages(setup);
}

static void list_specs(struct setup *setup, const struct strings *runtimes)
{
	for (size_t i = 0; i < runtimes->count; i++) {
		const char *path = base_of(setup, runtimes->items[i]);

		if (*path)
			strings_add_once(&setup->where.specs, path);
	}
}

static int unhook_spec(struct setup *setup, const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer old = {}, text = {};
	int r = edits_read(path, &old, err);

	if (r < 0 || !old.size)
		return r == -ENOENT ? 0 : r;
	/* containerd does not start without a base that its configuration names. */
	if (is_own(path) && setup->containerd.count)
		return edits_remove(&setup->edits, path, err);
	buffer_append(&text, old.data, old.size);
	return base_spec_remove(path, &text, err)
	               ?: edits_write(&setup->edits, path, &old, &text, "take the hook out", err);
}

/* Until its restart containerd goes on calling the hook, and no container starts if that fails. */
static int retire_program(struct setup *setup, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" HOOK_NAME, setup->where.bin_dir);
	char first;
	int r = 0;

	if (readlink(path, &first, 1) < 0)
		return 0;
	if (!setup->edits.dry_run)
		r = file_replace(AT_FDCWD, path, idle_hook, strlen(idle_hook), 0755, true);
	if (r < 0)
		return error_errno(err, r, "cannot write %s", path);
	edits_note(&setup->edits, path, "replace it with a script that does nothing");
	return 0;
}

void setup_remove_hooks(struct setup *setup)
{
	_cleanup_(strings_free) struct strings runtimes = {};
	struct error err;

	setup_note(setup, retire_program(setup, &err), &err);
	if (setup->containerd.count)
		containerd_list_runtimes(&setup->containerd, &runtimes);
	list_specs(setup, &runtimes);
	if (setup_note(setup, containerd_unset_base_specs(&setup->containerd, &err), &err) < 0 ||
	    save(setup, "take our base_runtime_spec out") < 0)
		return;
	for (size_t i = 0; i < setup->where.specs.count; i++)
		setup->restart |=
			setup_note(setup, unhook_spec(setup, setup->where.specs.items[i], &err),
		                   &err) > 0;
}

void setup_check_hooks(struct setup *setup)
{
	_cleanup_(strings_free) struct strings runtimes = {};
	struct error err;

	containerd_list_runtimes(&setup->containerd, &runtimes);
	for (size_t i = 0; i < runtimes.count; i++)
		if (base_spec_check(base_of(setup, runtimes.items[i]), &err) < 0)
			setup_note(setup,
			           error_wrap(&err, ESRCH, "runtime '%s'", runtimes.items[i]),
			           &err);
	list_specs(setup, &runtimes);
	compare_ages(setup);
	if (setup->restart)
		strings_add(
			&setup->problems,
			xstrdup("containerd is older than its settings, and may run without the "
		                "hook; restart it"));
}
