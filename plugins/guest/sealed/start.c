/* SPDX-License-Identifier: Apache-2.0 */
/* What must hold before the command starts, in order. */
#include <grp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/guest/sealed/guest.h"

static struct reader plan_of(const struct sealed *sealed)
{
	return reader_of(sealed->plan.data, sealed->plan.size);
}

const char *plan_text(const struct sealed *sealed, enum sealed_field field)
{
	return order_text(order_find(plan_of(sealed), (enum order_field)field));
}

void plan_list(const struct sealed *sealed, enum sealed_field field, struct strings *out)
{
	struct reader plan = plan_of(sealed);
	const char *text;

	while ((text = order_text(order_next(&plan, (enum order_field)field))))
		strings_add(out, xstrdup(text));
}

static int open_public_disk(struct sealed *sealed)
{
	int r = mapper_verify(0, getenv(SEALED_ROOT_VARIABLE) ?: "", &sealed->disks[SEALED_PUBLIC]);

	r = r ?: roots_mount_system(sealed);
	r = r ?: file_read(AT_FDCWD, SYSTEM_ROOT SEALED_PLAN, SEALED_PLAN_MAX, &sealed->plan);
	if (!r &&
	    order_number(plan_of(sealed), (enum order_field)PLAN_VERSION) != SEALED_PLAN_VERSION)
		return -EPROTONOSUPPORT;
	return r;
}

/* The tree is over the ciphertext, so a changed disk shows before any key is asked for. */
static int verify_encrypted_disks(struct sealed *sealed)
{
	const char *image = plan_text(sealed, PLAN_IMAGE),
		   *weights = plan_text(sealed, PLAN_WEIGHTS);
	int r = image ? mapper_verify(1, image, &sealed->disks[SEALED_IMAGE]) : 0;

	if (r < 0 || !weights)
		return r;
	return mapper_verify(image ? 2 : 1, weights, &sealed->disks[SEALED_WEIGHTS]);
}

static int give_up_privileges(void)
{
	if (chdir(GUEST_ROOT) < 0 || chroot(".") < 0 || setsid() < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){}) < 0 || setgroups(0, NULL) < 0 ||
	    setresgid(SEALED_USER, SEALED_USER, SEALED_USER) < 0 ||
	    setresuid(SEALED_USER, SEALED_USER, SEALED_USER) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	umask(022);
	return 0;
}

static void execute(const struct sealed *sealed)
{
	_cleanup_(strings_free) struct strings argv = {}, variables = {};

	plan_list(sealed, PLAN_ARGUMENT, &argv);
	plan_list(sealed, PLAN_VARIABLE, &variables);
	clearenv();
	for (size_t i = 0; i < variables.count; i++)
		putenv(variables.items[i]);
	if (argv.count && give_up_privileges() == 0)
		execvp(argv.items[0], argv.items);
}

enum guest_step sealed_start(struct sealed *sealed)
{
	/*
	 * A kernel without KALLSYMS passes over initcall_blacklist. Its owner should find that out.
	 */
	if (access("/sys/firmware/acpi", F_OK) == 0)
		return GUEST_STEP_SEALED_ACPI;
	if (open_public_disk(sealed) < 0)
		return GUEST_STEP_SEALED_ROOT;
	if (verify_encrypted_disks(sealed) < 0)
		return GUEST_STEP_SEALED_PAYLOAD;
	if (attest_prepare(sealed) < 0)
		return GUEST_STEP_SEALED_PREPARE;
	if (attest_answer_challenge(sealed) < 0)
		return GUEST_STEP_SEALED_EVIDENCE;
	if (attest_get_keys(sealed) < 0)
		return GUEST_STEP_SEALED_KEYS;
	if (roots_mount_workload(sealed) < 0)
		return GUEST_STEP_SEALED_DECRYPT;
	execute(sealed);
	return GUEST_STEP_SEALED_COMMAND;
}
