/* SPDX-License-Identifier: Apache-2.0 */
/* Where a virtual machine comes from: a folder under STATE/templates, or just a kernel to boot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/strings.h"

#define TEMPLATES_FOLDER "templates"
#define TEMPLATE_DEFAULT_MEMORY (UINT64_C(1) << 30)
#define TEMPLATE_DEFAULT_CPUS 1

/* Its paths stay good until template_close(), though the template is replaced or removed. */
struct template
{
	char *name;    /* NULL for a bare kernel */
	char *digest;  /* "sha256:...", over the manifest and so over every file; NULL in a draft */
	char *runtime; /* the plugin that made its snapshot, or NULL */
	bool emulated; /* under --accel tcg */
	uint32_t cpus;
	uint64_t memory_bytes;

	char *kernel;
	char *initramfs;
	char *root_disk; /* NULL: the root is the run's own, as on the other tiers */
	uint64_t own_disk_bytes;
	char *snapshot; /* a folder, or NULL; in a draft, the empty one to save to */
	char *image;    /* with a root disk, what it was made of, and then its environment */
	char **environment;

	struct { /* all NULL unless the guest is confidential */
		const char *platform;
		const char *command_line;
		char *firmware; /* or NULL */
		struct strings disks;
		uint64_t disk_bytes; /* of all */
	} sealed;

	struct template_private *private;
};

/* vm.kernel, or for "" the default, with an initramfs; made on first use and kept under STATE. */
int template_open_kernel(const char *state_dir, const char *lib_dir, const char *configured,
                         struct template *out, struct error *err);
/*
 * Refuses one that is damaged, or is not for this tenant. It takes a few stat() calls, as a rule.
 */
int template_open(const char *state_dir, const char *name, const char *tenant, struct template *out,
                  struct error *err);
/* The same from its manifest alone, so it is always quick. Nothing may be booted from that. */
int template_describe(const char *state_dir, const char *name, const char *tenant,
                      struct template *out, struct error *err);
/* The one that `template build` is making under that name. */
int template_open_draft(const char *state_dir, const char *name, struct template *out,
                        struct error *err);
/* Refuses a snapshot of another VMM version or processor. `vmm` is the plugin's identify(). */
int template_check_host(const struct template *template, const char *vmm, struct error *err);
/*
 * For a template with a root disk: gives one machine the disk that takes its writes, and returns
 * its path for the caller to free. It is made in `folder`: as the snapshot left it if `restored`,
 * else empty. A draft's is the draft's own, and is kept. `owner` comes to own it.
 */
int template_make_disk(const struct template *template, bool restored, const char *folder,
                       uint32_t owner, char **path, struct error *err);
/* A zeroed struct is fine, and a failed open leaves one. */
void template_close(struct template *template);

/* The digest that the name stands for now, or NULL: one readlink(2). The caller frees it. */
char *template_peek_digest(const char *state_dir, const char *name);
