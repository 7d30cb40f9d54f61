/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/setup.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "agent/cni/base_spec.h"
#include "agent/cni/chain.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define DEFAULT_CNI_DIR "/etc/cni/net.d"
#define DEFAULT_BIN_DIR "/opt/cni/bin"

int setup_note(struct setup *setup, int result, const struct error *err)
{
	if (result < 0)
		strings_add(&setup->problems, xstrdup(err->message));
	return result;
}

static const char *cni_setting(const struct setup *setup, const char *key, const char *otherwise)
{
	const char *given = setup->containerd.count ? containerd_cni(&setup->containerd, key) : "";

	return *given ? given : otherwise;
}

static void add_dir(struct setup *setup, const char *dir)
{
	if (*dir)
		strings_add_once(&setup->where.dirs, dir);
}

static bool is_same_dir(const char *one, const char *other)
{
	_cleanup_free_ char *first = realpath(one, NULL), *second = realpath(other, NULL);

	return !strcmp(first ?: one, second ?: other);
}

/* A chain tells a pod's handler only if no other handler uses it. */
static const char *handler_of(const struct setup *setup, const struct strings *runtimes,
                              const char *dir)
{
	const char *only = NULL;

	if (is_same_dir(dir, cni_setting(setup, "conf_dir", DEFAULT_CNI_DIR)))
		return NULL;
	for (size_t i = 0; i < runtimes->count; i++) {
		const char *name = runtimes->items[i];

		if (!is_same_dir(dir, containerd_runtime(&setup->containerd, name, "cni_conf_dir")))
			continue;
		if (only)
			return NULL;
		only = name;
	}
	return cni_is_id(only) ? only : NULL;
}

/* So that `uninstall` finds us there too. */
static void keep_joined_dirs(struct setup *setup)
{
	_cleanup_(installation_free) struct installation last = {};

	installation_read(setup->state_dir, &last, NULL);
	for (size_t i = 0; i < last.dirs.count; i++)
		if (cni_chain_check(last.dirs.items[i], NULL) == 0)
			add_dir(setup, last.dirs.items[i]);
}

static int list_chains(struct setup *setup, struct error *err)
{
	_cleanup_(strings_free) struct strings runtimes = {};

	if (setup->containerd.count)
		containerd_list_runtimes(&setup->containerd, &runtimes);
	if (runtimes.count > CONTAINERD_RUNTIMES_MAX)
		return error_set(err, E2BIG, "%s:1:1: it has more than %d runtimes",
		                 setup->containerd.files->path, CONTAINERD_RUNTIMES_MAX);
	if (setup->containerd.count || !setup->where.dirs.count)
		add_dir(setup, cni_setting(setup, "conf_dir", DEFAULT_CNI_DIR));
	for (size_t i = 0; i < runtimes.count; i++)
		add_dir(setup,
		        containerd_runtime(&setup->containerd, runtimes.items[i], "cni_conf_dir"));
	keep_joined_dirs(setup);
	for (size_t i = 0; i < setup->where.dirs.count; i++) {
		struct cni_settings settings = setup->settings;
		char *entry;

		settings.runtime_class = handler_of(setup, &runtimes, setup->where.dirs.items[i]);
		entry = cni_chain_entry(&settings);
		if (!entry)
			return error_set(err, EILSEQ, "a path is not UTF-8; rename it");
		strings_add(&setup->where.entries, entry);
	}
	return 0;
}

static void recall(struct setup *setup)
{
	_cleanup_(installation_free) struct installation last = {};
	struct installation *where = &setup->where;

	if (installation_read(setup->state_dir, &last, NULL) < 0)
		return;
	setup->without_hook |= !where->containerd && !last.containerd;
	where->containerd = where->containerd ?: TAKE_PTR(last.containerd);
	where->bin_dir = where->bin_dir ?: TAKE_PTR(last.bin_dir);
	for (size_t i = 0; i < last.dirs.count; i++)
		add_dir(setup, last.dirs.items[i]);
	for (size_t i = 0; i < last.specs.count; i++)
		strings_add(&where->specs, xstrdup(last.specs.items[i]));
}

int setup_open(struct setup *setup, bool as_recorded, struct error *err)
{
	struct installation *where = &setup->where;
	int r = 0;

	if (as_recorded)
		recall(setup);
	if (!where->containerd && !(setup->without_hook && where->dirs.count))
		where->containerd = xstrdup(CONTAINERD_CONFIG);
	if (where->containerd && (!setup->without_hook || access(where->containerd, F_OK) == 0))
		r = containerd_load(where->containerd, &setup->containerd, err);
	if (r < 0)
		containerd_free(&setup->containerd);
	if (setup->without_hook)
		free(TAKE_PTR(where->containerd));
	if (!where->bin_dir)
		where->bin_dir = xstrdup(cni_setting(
			setup, "bin_dirs", cni_setting(setup, "bin_dir", DEFAULT_BIN_DIR)));
	return list_chains(setup, err) ?: r;
}

/* A link, since the program finds its helpers from its own place, and so an upgrade reaches it. */
static int link_program(struct setup *setup, const char *name, struct error *err)
{
	_cleanup_free_ char *own = xstrdup(paths_program());
	_cleanup_free_ char *program = xasprintf("%s/" CNI_TYPE, dirname(own));
	_cleanup_free_ char *path = xasprintf("%s/%s", setup->where.bin_dir, name);

	if (access(program, X_OK) < 0)
		return error_errno(err, errno, "%s cannot be run", program);
	if (!setup->edits.dry_run)
		file_make_dirs(AT_FDCWD, setup->where.bin_dir, 0755);
	/* The program may have been installed in that very folder. */
	return is_same_dir(own, setup->where.bin_dir) && !strcmp(name, CNI_TYPE)
	               ? 0
	               : edits_link(&setup->edits, path, program, err);
}

static void check_one_network(struct setup *setup)
{
	if (setup->containerd.count && containerd_has_many_networks(&setup->containerd))
		strings_add(
			&setup->problems,
			xstrdup("containerd gives pods a link from several chains, and only the "
		                "first is held; set max_conf_num and each cni_max_conf_num to 1"));
}

/* Nothing names a file before it is there. The hook comes first, as it guards the rest. */
void setup_install(struct setup *setup)
{
	_cleanup_close_ int lock = installation_lock(setup->state_dir, true);
	const struct installation *where = &setup->where;
	struct error err;

	if (setup_note(setup, link_program(setup, CNI_TYPE, &err), &err) < 0)
		return;
	if (where->containerd && setup_note(setup, link_program(setup, HOOK_NAME, &err), &err) >= 0)
		setup_add_hooks(setup);
	for (size_t i = 0; i < where->dirs.count; i++)
		setup_note(setup,
		           cni_chain_install(&setup->edits, where->dirs.items[i],
		                             where->entries.items[i], &err),
		           &err);
	check_one_network(setup);
	if (!setup->edits.dry_run)
		setup_note(setup, installation_write(setup->state_dir, where, &err), &err);
}

void setup_uninstall(struct setup *setup)
{
	_cleanup_close_ int lock = installation_lock(setup->state_dir, true);
	_cleanup_free_ char *link = xasprintf("%s/" CNI_TYPE, setup->where.bin_dir);
	struct error err;
	char first;

	for (size_t i = 0; i < setup->where.dirs.count; i++)
		setup_note(setup,
		           cni_chain_uninstall(&setup->edits, setup->where.dirs.items[i], &err),
		           &err);
	if (!setup->problems.count && readlink(link, &first, 1) > 0)
		setup_note(setup, edits_remove(&setup->edits, link, &err), &err);
	setup_remove_hooks(setup);
	if (!setup->problems.count && !setup->edits.dry_run)
		installation_forget(setup->state_dir);
}

void setup_check(struct setup *setup)
{
	struct error err;

	setup_note(setup, installation_check_program(&setup->where, &err), &err);
	for (size_t i = 0; i < setup->where.dirs.count; i++)
		setup_note(setup, cni_chain_check(setup->where.dirs.items[i], &err), &err);
	check_one_network(setup);
	if (setup->where.containerd)
		setup_check_hooks(setup);
}

void setup_free(struct setup *setup)
{
	installation_free(&setup->where);
	edits_free(&setup->edits);
	containerd_free(&setup->containerd);
	strings_free(&setup->problems);
}
