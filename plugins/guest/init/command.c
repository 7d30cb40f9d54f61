/* SPDX-License-Identifier: Apache-2.0 */
/* Running the command under the same init as on the other tiers, and reporting its end. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "plugins/guest/init/guest.h"
#include "plugins/guest/init/inheritance.h"
#include "plugins/guest/relay.h"

/* A warm-up's daemons go on in each clone, and must see what is mounted for that. */
static bool leaves_daemons(const struct guest *guest)
{
	return (guest->flags & GUEST_WARMS_UP) && guest->has_disks;
}

static int enter_root(const struct guest *guest)
{
	struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID |
		                                 MOUNT_ATTR_NODEV };
	bool privileged = guest->flags & GUEST_PRIVILEGED;
	int r = privileged && guest->has_disks ? 0 : furnish_root(privileged);

	if (r < 0)
		return r;
	if (!privileged && guest->has_disks &&
	    mount_setattr(AT_FDCWD, GUEST_ROOT, 0, &sealed, sizeof(sealed)) < 0)
		return -errno;
	r = workload_join();
	if (r < 0)
		return r;
	if (chdir(GUEST_ROOT) < 0 || (!privileged && unshare(CLONE_NEWCGROUP) < 0) ||
	    (!leaves_daemons(guest) && mount(".", "/", NULL, MS_MOVE, NULL) < 0) || chroot(".") < 0)
		return -errno;
	return 0;
}

/* Returns only if it fails. */
static int become_sandbox_init(const struct guest *guest, const struct inheritance *inheritance)
{
	int program = inheritance_open_program();

	return MIN(program, 0) ?: enter_root(guest) ?: inheritance_execute(inheritance, program);
}

static int start_sandbox_init(struct guest *guest, struct reader order)
{
	_cleanup_(inheritance_close) struct inheritance inheritance = INHERITANCE_INIT;
	unsigned long namespaces = (leaves_daemons(guest) ? 0 : CLONE_NEWNS) |
	                           (guest->flags & GUEST_PRIVILEGED ? 0 : CLONE_NEWPID);
	int r = inheritance_make(&inheritance, guest->relay, order, &guest->sandbox_init);
	long pid;

	if (r < 0)
		return r;
	pid = syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
	if (pid == 0)
		_exit(-channel_check(guest, GUEST_STEP_COMMAND,
		                     become_sandbox_init(guest, &inheritance)));
	return pid < 0 ? -errno : 0;
}

/* seccomp cannot see the flags of clone3(), so the kernel is told to have none to give. */
static int ration_user_namespaces(const struct guest *guest)
{
	return file_printf(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "%d",
	                   guest->flags & GUEST_PRIVILEGED ? INT_MAX : 0);
}

static int arm_sensor(const struct guest *guest, struct reader order)
{
	_cleanup_close_ int rules = memory_file(order_find(order, FIELD_SENSOR_RULES));

	return MIN(rules, 0) ?:
	       relay_attach(guest->relay, STREAM_SENSOR, guest->sensor_records, MUX_READS) ?:
	       sensor_ask(guest, SENSOR_REQUEST_ARM, rules);
}

/* Its processes have gone with their PID namespace. A warm-up's daemons stay. */
static void finish_rehearsal(struct guest *guest)
{
	closep(&guest->sandbox_init);
	root_unmount_files(guest);
	rmdir(GUEST_ROOT GUEST_REHEARSAL_SHARE);
	channel_tell(guest, INIT_EXITED, 0, 0);
}

/*
 * The host hears the status last: after the output, the sensor's records and the files' last pages.
 */
static void finish(struct guest *guest, unsigned int status)
{
	if (guest->flags & GUEST_REHEARSES) {
		finish_rehearsal(guest);
		return;
	}
	closep(&guest->sandbox_init);
	if (!leaves_daemons(guest))
		workload_kill();
	relay_drain(guest->relay, STREAM_STDOUT);
	relay_drain(guest->relay, STREAM_STDERR);
	/* For as long as the user likes, so the sensor goes on. */
	relay_await_drained(guest->relay);
	sensor_ask(guest, SENSOR_REQUEST_FINISH, -1);
	relay_drain(guest->relay, STREAM_SENSOR);
	relay_await_drained(guest->relay);
	channel_tell(guest, INIT_EXITED, status, workload_ran_out_of_memory());
}

int command_launch(struct guest *guest, struct reader order)
{
	uint64_t pids = order_number(order, FIELD_PIDS_LIMIT);
	int r;

	guest->flags = order_number(order, FIELD_FLAGS);
	r = channel_check(guest, GUEST_STEP_IDENTITY, guest_set_clock(order)) ?:
	    channel_check(guest, GUEST_STEP_FILES, root_mount_files(guest, order)) ?:
	    channel_check(guest, GUEST_STEP_LIMITS,
	                  workload_set_limits(order_number(order, FIELD_MEMORY_LIMIT),
	                                      pids ? pids + 1 : 0)) ?:
	    channel_check(guest, GUEST_STEP_LIMITS, ration_user_namespaces(guest)) ?:
channel_check(guest, GUEST_STEP_RULES, guest->flags & GUEST_REHEARSES ? 0 : arm_sensor(guest, order));
	if (r < 0)
		return r;
	if (order_find(order, FIELD_LAUNCH).data)
		return channel_check(guest, GUEST_STEP_COMMAND, start_sandbox_init(guest, order));
	channel_tell(guest, INIT_STARTED, 0, 0);
	finish(guest, 0);
	return 0;
}

void command_hear(struct guest *guest)
{
	struct init_message message;

	if (fd_read_exact(guest->sandbox_init, &message, sizeof(message)) < 0)
		finish(guest, INIT_STATUS_KILLED);
	else if (message.type == INIT_EXITED)
		finish(guest, message.value);
	else
		channel_tell(guest, message.type, message.value, message.detail);
}
