/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Makes one kind of call for each argument, "VERB[:PATH[:PATH]]", and prints the argument with "ok"
 * or the error's name. Each runs in a child, so a kill by seccomp shows as a signal's name.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/kexec.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schemas/guest_protocol.h"

#define PAGE 4096

/* Ends the child with the call's error. */
static long must(long result)
{
	if (result < 0)
		_exit(errno);
	return result;
}

static int open_file(const char *path, int flags)
{
	return (int)must(open(path, flags, 0755));
}

/* An empty mask is no success. */
static long has_contents(long fd)
{
	return must(read((int)must(fd), &(char){ 0 }, 1)) ? 0 : (errno = ENODATA, -1);
}

static void *map(int fd, size_t size, int protection, int flags, off_t offset)
{
	void *memory = mmap(NULL, size, protection, flags, fd, offset);

	must(memory == MAP_FAILED ? -1 : 0);
	return memory;
}

static long open_by_ring(const char *path)
{
	struct io_uring_params setup = {};
	int ring = (int)must(syscall(SYS_io_uring_setup, 1, &setup));
	char *queues = map(ring, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request =
		map(ring, sizeof(*request), PROT_READ | PROT_WRITE, MAP_SHARED, IORING_OFF_SQES);
	const struct io_uring_cqe *reply = (void *)(queues + setup.cq_off.cqes);

	/* IOSQE_ASYNC: one of the kernel's workers makes the call. */
	*request = (struct io_uring_sqe){ .opcode = IORING_OP_OPENAT,
		                          .flags = IOSQE_ASYNC,
		                          .fd = AT_FDCWD,
		                          .addr = (unsigned long)path };
	*(unsigned int *)(queues + setup.sq_off.tail) = 1;
	must(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
	errno = -reply->res;
	return reply->res;
}

/* With a `control` file for dropping the kernel's caches, the file is found without its folder. */
static long open_by_handle(const char *path, const char *control)
{
	struct file_handle *handle = alloca(sizeof(*handle) + MAX_HANDLE_SZ);
	int mount_id;

	handle->handle_bytes = MAX_HANDLE_SZ;
	must(name_to_handle_at(AT_FDCWD, path, handle, &mount_id, 0));
	if (control) {
		sync();
		must(write(open_file(control, O_WRONLY), "2", 1));
	}
	return open_by_handle_at(open_file(".", O_RDONLY), handle, O_RDONLY);
}

static void descend_past_path_max(const char *folder)
{
	char name[NAME_MAX + 1] = "";

	memset(name, 'd', NAME_MAX);
	must(chdir(folder));
	for (int length = 0; length <= PATH_MAX; length += NAME_MAX) {
		mkdir(name, 0755);
		must(chdir(name));
	}
}

static int in_memory(const char *path)
{
	int fd = (int)must(memfd_create("probe", 0));

	must(path ? sendfile(fd, open_file(path, O_RDONLY), NULL, INT_MAX) : ftruncate(fd, PAGE));
	return fd;
}

static long trace(pid_t pid)
{
	long result;

	if (pid)
		return ptrace(PTRACE_SEIZE, pid, 0, 0);
	pid = (pid_t)must(fork());
	if (!pid)
		_exit(pause());
	result = ptrace(PTRACE_SEIZE, pid, 0, 0);
	kill(pid, SIGKILL);
	return result;
}

/* Stops a guest's sensor, and sends a file in its name. */
static long usurp_sensor(pid_t pid, const char *path)
{
	long records = must(syscall(SYS_pidfd_getfd, must(syscall(SYS_pidfd_open, pid, 0)),
	                            SENSOR_FD_RECORDS, 0));
	char forged[PAGE];
	long size = must(read(open_file(path, O_RDONLY), forged, sizeof(forged)));

	must(kill(pid, SIGSTOP));
	return write((int)records, forged, size);
}

static long load_module_image(const char *path)
{
	int fd = open_file(path, O_RDONLY);
	size_t size = must(lseek(fd, 0, SEEK_END));

	return syscall(SYS_init_module, map(fd, size, PROT_READ, MAP_PRIVATE, 0), size, "");
}

static long mount_overlay(const char *layers, const char *target)
{
	char options[PATH_MAX];

	snprintf(options, sizeof(options), "lowerdir=%s:/usr/lib", layers);
	return mount("probe", target, "overlay", MS_RDONLY, options);
}

/* Succeeds if the path could be written before, and cannot under a Landlock ruleset of its own. */
static long confine_self(const char *path)
{
	struct landlock_ruleset_attr handled = { .handled_access_fs =
		                                         LANDLOCK_ACCESS_FS_WRITE_FILE };
	struct sock_filter pass = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);

	open_file(path, O_WRONLY | O_CREAT);
	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){ 1, &pass }));
	must(syscall(SYS_landlock_restrict_self,
	             must(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)), 0));
	return open(path, O_WRONLY) < 0 ? 0 : (errno = EEXIST, -1);
}

#define VERB(name, call)         \
	if (!strcmp(verb, name)) \
	return call

static long read_call(const char *verb, const char *path, const char *other)
{
	VERB("read", has_contents(open(path, O_RDONLY)));
	VERB("openat2", has_contents(syscall(SYS_openat2, AT_FDCWD, path, &(struct open_how){},
	                                     sizeof(struct open_how))));
	VERB("ring", has_contents(open_by_ring(path)));
	VERB("handle", has_contents(open_by_handle(path, other)));
	VERB("reopen",
	     (dup2(open_file(path, O_PATH), 9), has_contents(open("/proc/self/fd/9", O_RDONLY))));
	VERB("deep", (descend_past_path_max(path), has_contents(open(other, O_RDONLY))));
	VERB("bury",
	     (descend_past_path_max(path), write(open_file(other, O_WRONLY | O_CREAT), "x", 1)));
	return errno = EBADMSG, -1;
}

static long change_call(const char *verb, const char *path, const char *other)
{
	VERB("write", write(open_file(path, O_WRONLY | O_CREAT), "x", 1));
	VERB("empty", open(path, O_RDONLY | O_TRUNC));
	VERB("truncate", truncate(path, 1));
	VERB("unlink", unlink(path));
	VERB("mkdir", mkdir(path, 0755));
	VERB("rmdir", rmdir(path));
	VERB("chmod", chmod(path, 0700));
	VERB("chown", chown(path, getuid(), getgid()));
	VERB("rename", rename(path, other));
	VERB("exchange", renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE));
	VERB("link", link(path, other));
	VERB("symlink", symlink(path, other));
	VERB("bind", mount(path, other, NULL, MS_BIND, NULL));
	VERB("overlay", mount_overlay(path, other));
	VERB("umount", umount2(path, MNT_DETACH));
	return read_call(verb, path, other);
}

static long program_call(const char *verb, const char *path, const char *other)
{
	const int code = PROT_READ | PROT_EXEC;

	VERB("exec", execl(path, path, other, NULL));
	VERB("memfd", fexecve(in_memory(path), (char *[]){ (char *)path, NULL }, environ));
	VERB("load", !map(open_file(path, O_RDONLY), PAGE, code, MAP_PRIVATE, 0));
	VERB("load-memfd", !map(in_memory(path), PAGE, code, MAP_PRIVATE, 0));
	VERB("jit", !map(-1, PAGE, code | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0));
	VERB("jit-memfd", !map(in_memory(NULL), PAGE, code, MAP_SHARED, 0));
	return change_call(verb, path, other);
}

static long call(const char *verb, const char *first, const char *second)
{
	union bpf_attr array = {
		.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1
	};

	VERB("bpf", syscall(SYS_bpf, BPF_MAP_CREATE, &array, sizeof(array)));
	/* Neither loads a kernel: the first has no segments, and the second is given no image. */
	VERB("kexec", syscall(SYS_kexec_load, 0, 0, NULL, KEXEC_ARCH_DEFAULT));
	VERB("kexec-file", syscall(SYS_kexec_file_load, open_file(first, O_RDONLY), -1, 0, NULL,
	                           KEXEC_FILE_NO_INITRAMFS));
	VERB("finit", syscall(SYS_finit_module, open_file(first, O_RDONLY), "", 0));
	VERB("init", load_module_image(first));
	VERB("socket", socket((int)strtol(first, NULL, 10), (int)strtol(second, NULL, 10), 0));
	VERB("confine", confine_self(first));
	VERB("usurp", usurp_sensor((pid_t)strtol(first, NULL, 10), second));
	VERB("ptrace", trace((pid_t)strtol(first, NULL, 10)));
	return program_call(verb, first, second);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int status;

		if (!fork()) {
			char *rest = argv[i];
			const char *verb = strsep(&rest, ":"), *first = strsep(&rest, ":");

			dup2(open_file("/dev/null", O_WRONLY), STDOUT_FILENO);
			must(call(verb, first, rest));
			_exit(0);
		}
		wait(&status);
		dprintf(STDOUT_FILENO, "%s %s\n", argv[i],
		        !status             ? "ok"
		        : WIFEXITED(status) ? strerrorname_np(WEXITSTATUS(status)) ?: "failed"
		                            : sigabbrev_np(WTERMSIG(status)));
	}
	return 0;
}
