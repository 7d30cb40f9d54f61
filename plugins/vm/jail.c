/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/jail.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/pidfd.h"
#include "base/spawn.h"
#include "plugins/oci/program.h"
#include "plugins/vm/jail_launch.h"

#define PATIENCE_SECONDS 120

void jail_files_add(struct jail_files *files, const char *source, const char *name,
                    enum jail_access access)
{
	struct jail_file file = { .access = access };
	char *copy;

	if (!source)
		return;
	file.source = copy = xstrdup(source);
	strings_add(&files->texts, copy);
	file.name = copy = xstrdup(name);
	strings_add(&files->texts, copy);
	*ARRAY_PUSH(files->items, files->count) = file;
}

void jail_files_free(struct jail_files *files)
{
	free(files->items);
	strings_free(&files->texts);
}

static int open_log(void)
{
	_cleanup_close_ int log = memfd_create("vmm-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (log < 0 || ftruncate(log, JAIL_LOG_SIZE) < 0 ||
	    fcntl(log, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return -errno;
	return TAKE_FD(log);
}

/* As spec->spawn(), but the child is process 1 of a new namespace. */
static int spawn_first(const struct corpoclaw_spec *spec)
{
	_cleanup_close_ int self = pidfd_open(getpid(), 0);
	int pid;

	if (self < 0 || unshare(CLONE_NEWPID) < 0)
		return -errno;
	pid = spec->spawn(spec->context);
	/* Going on would put the caller's later children in the jail. */
	if (pid != 0 && setns(self, CLONE_NEWPID) < 0)
		abort();
	return pid;
}

/* Tells the host's LSM of the VMM, and holds the files that the seal will mark. */
static int prepare_lsm(struct jail *jail, const struct jail_plan *plan, struct error *err)
{
	const struct corpoclaw_spec *spec = jail->spec;
	int r = spec->allow_vmm_file ? spec->allow_vmm_file(spec->context, -1) : -EOPNOTSUPP;

	jail->has_lsm = r == 0;
	jail->mechanism = jail->has_lsm ? "seccomp, bpf-lsm" : "seccomp";
	if (r < 0)
		return r == -EOPNOTSUPP ? 0 : error_errno(err, r, "cannot guard the VMM's files");
	for (size_t i = 0; i < plan->file_count; i++) {
		const struct jail_file *file = &plan->files[i];
		int fd;

		/* A device's node is not the host's. The warden alone opens it after the seal. */
		if (!file->source || file->access == JAIL_DEVICE || file->access == JAIL_LINK)
			continue;
		fd = open(file->source, O_PATH | O_CLOEXEC);
		if (fd < 0)
			return error_errno(err, errno, "cannot give the VMM %s", file->source);
		*ARRAY_PUSH(jail->own_fds, jail->own_count) = fd;
	}
	return 0;
}

static int launch_warden(struct jail *jail, const struct jail_plan *plan)
{
	const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	_cleanup_close_ int control = -1, alarm = -1;
	int r;

	jail->log_fd = open_log();
	if (jail->log_fd < 0)
		return TAKE_FD(jail->log_fd);
	/* A datagram socket does not turn readable when its peer goes. */
	r = spawn_socket_pair(SOCK_DGRAM, &jail->alarm_fd, &alarm)
	            ?: spawn_socket_pair(SOCK_SEQPACKET, &jail->control_fd, &control);
	if (r < 0)
		return r;
	if (setsockopt(jail->control_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
		return -errno;
	r = spawn_first(jail->spec);
	if (r < 0)
		return r;
	if (r == 0)
		jail_launch(
			&(struct jail_launch){ jail->spec, plan, control, alarm, jail->log_fd });
	jail->pidfd = pidfd_open(r, 0);
	return jail->pidfd < 0 ? -errno : 0;
}

int jail_start(struct jail *jail, const struct corpoclaw_spec *spec, const struct jail_plan *plan,
               struct error *err)
{
	struct jail_outcome outcome = {};
	int r;

	jail->spec = spec;
	r = prepare_lsm(jail, plan, err);
	if (r < 0)
		return r;
	r = launch_warden(jail, plan)
	            ?: packet_receive(jail->control_fd, &outcome, sizeof(outcome), NULL, 0);
	if (r < 0)
		return error_errno(err, r, "cannot start the VMM's jail");
	if (outcome.result < 0)
		return error_set(err, outcome.result, "%s", outcome.error.message);
	return 0;
}

int jail_seal(struct jail *jail, struct error *err)
{
	char byte = 0;
	int r = packet_send(jail->control_fd, &byte, 1, -1, 0)
	                ?: packet_receive(jail->control_fd, &byte, 1, NULL, 0);

	/* The first mark closes the LSM, so there is one even for a VMM without files. */
	if (!r && jail->has_lsm)
		r = jail->spec->allow_vmm_file(jail->spec->context, jail->log_fd);
	for (size_t i = 0; !r && i < jail->own_count; i++)
		r = jail->spec->allow_vmm_file(jail->spec->context, jail->own_fds[i]);
	return r < 0 ? error_errno(err, r, "cannot seal the VMM's jail") : 0;
}

bool jail_take_alarm(struct jail *jail, char path[static PATH_MAX])
{
	if (packet_receive(jail->alarm_fd, path, PATH_MAX, NULL, MSG_DONTWAIT) < 0)
		return false;
	path[PATH_MAX - 1] = '\0';
	return true;
}

int jail_explain(const struct jail *jail, int result, struct error *err)
{
	_cleanup_buffer_ struct buffer said = {};
	struct error cause;

	if (result < 0 && err)
		program_summarise_log(jail->log_fd, &said);
	if (!said.size)
		return result;
	cause = *err;
	return error_set(err, result, "%s; it said: %s", cause.message, said.data);
}

void jail_close(struct jail *jail)
{
	pidfd_end(&jail->pidfd);
	while (jail->own_count)
		close(jail->own_fds[--jail->own_count]);
	free(TAKE_PTR(jail->own_fds));
	closep(&jail->log_fd);
	closep(&jail->alarm_fd);
	closep(&jail->control_fd);
}
