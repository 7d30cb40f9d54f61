/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/spawn.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "plugins/oci/config.h"
#include "plugins/oci/stage.h"
#include "schemas/init_protocol.h"

static int write_bundle(const struct oci_runtime *runtime, const struct corpoclaw_spec *spec,
                        struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/config.json", spec->private_dir);
	json_auto_t *config = config_new(spec);
	int r;

	if (!config)
		return error_set(err, EINVAL, "the sandbox's id cannot be its host name");
	r = runtime->configure(spec, config, err);
	if (r < 0)
		return r;
	if (json_dump_file(config, path, JSON_COMPACT) < 0)
		return error_errno(err, errno, "cannot write %s", path);
	return 0;
}

static int execute(const struct oci_runtime *runtime, const char *program, const char *id)
{
	char *environment[] = { "PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL };
	_cleanup_free_ const char **argv = NULL;
	size_t count = 0;

	*ARRAY_PUSH(argv, count) = program;
	for (const char *const *argument = runtime->arguments; *argument; argument++)
		*ARRAY_PUSH(argv, count) = *argument;
	*ARRAY_PUSH(argv, count) = id;
	*ARRAY_PUSH(argv, count) = NULL;
	execve(program, (char *const *)argv, environment);
	return -errno;
}

/* Returns only on failure. `log` follows the descriptor when it moves. */
static int become_runtime(const struct oci_runtime *runtime, const char *program,
                          const struct corpoclaw_spec *spec, struct spawn_files *files,
                          struct error *err)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int fds[INIT_FD_END] = {
		[STDIN_FILENO] = null,
		[STDOUT_FILENO] = files->log,
		[STDERR_FILENO] = files->log,
		[INIT_FD_STDIN] = spec->stdio[0],
		[INIT_FD_STDOUT] = spec->stdio[1],
		[INIT_FD_STDERR] = spec->stdio[2] >= 0 ? spec->stdio[2] : spec->stdio[1],
		[INIT_FD_CONTROL] = files->control,
		[INIT_FD_LAUNCH] = files->launch,
		[INIT_FD_EXECS] = files->execs,
	};
	int r;

	umask(022);
	setsid();
	r = stage_enter(spec, err) ?: runtime->prepare(spec, err);
	if (r < 0)
		return r;
	r = chdir("/") < 0 ? -errno : child_replace_fds(fds, INIT_FD_END);
	if (r < 0)
		return error_errno(err, r, "cannot hand over the descriptors");
	files->log = STDERR_FILENO;
	child_reset_signals();
	return error_errno(err, execute(runtime, program, spec->id), "cannot run %s", program);
}

int spawn_runtime(const struct oci_runtime *runtime, const char *program,
                  const struct corpoclaw_spec *spec, const struct spawn_files *files,
                  struct error *err)
{
	struct spawn_files own = *files;
	int r = write_bundle(runtime, spec, err);

	if (r < 0)
		return r;
	r = spec->spawn(spec->context);
	if (r != 0)
		return r > 0 ? r : error_errno(err, r, "cannot start %s", program);
	become_runtime(runtime, program, spec, &own, err);
	dprintf(own.log, "%s\n", err->message);
	_exit(EXIT_FAILURE);
}
