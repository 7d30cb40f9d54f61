/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Kata Containers, through containerd. Kata binds a folder without the mounts in it, which would
 * strip every mask, and serves it as root. So it is never shown the sandbox's files: its container
 * holds only our init, whose standard input and output carry the channel that our own guests have.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "plugins/kata/classes.h"
#include "plugins/kata/keeper.h"
#include "plugins/oci/control.h"
#include "plugins/oci/explain.h"
#include "plugins/oci/program.h"
#include "plugins/vm/bridge.h"
#include "plugins/vm/command.h"
#include "plugins/vm/files/server.h"

#define PROBE_PATIENCE_MS 10000
#define ORDER_PATIENCE_S 300 /* only a very large order waits, for the boot */
#define STOP_PATIENCE_MS 10000
#define PIPE_BYTES (1 << 20)

struct corpoclaw_sandbox {
	const char *name;
	const char *socket;
	struct bridge bridge;
	struct control control;
	int file_server; /* a pidfd */
	int keeper;      /* likewise */
	int leash;
	int log;
	int poll_fd;
	int result; /* the status or the error, and -EAGAIN until there is one */
	struct error failure;
};

static void list_classes(const char *socket, void (*add)(void *, const char *), void *context)
{
	_cleanup_(handlers_free) struct handlers handlers = {};

	handlers_read(&(struct cri){ socket, PROBE_PATIENCE_MS }, &handlers, NULL);
	for (size_t i = 0; i < handlers.count; i++)
		if (handler_kind_is_kata(handler_kind_of_name(handlers.items[i].name)))
			add(context, handlers.items[i].name);
}

static int probe_class(const char *socket, const char *name, struct corpoclaw_message *message)
{
	_cleanup_(handlers_free) struct handlers handlers = {};
	const struct handler *handler = NULL;
	struct error err;
	int r = class_find(&(struct cri){ socket, PROBE_PATIENCE_MS }, name, &handlers, &handler,
	                   &err);

	if (!r)
		snprintf(message->text, sizeof(message->text), "%s, through containerd",
		         *handler->path ? handler->path : handler->type);
	return explain(message, r, &err);
}

static int probe(struct corpoclaw_message *message)
{
	return probe_class(NULL, "kata", message);
}

static int make_pipe(int *reader, int *writer)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	*reader = ends[0];
	*writer = ends[1];
	return 0;
}

static int start_keeper(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                        int input, int output, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" KEEPER_PROGRAM, spec->lib_dir);
	_cleanup_free_ char *memory = xasprintf("%ju", (uintmax_t)spec->memory_limit);
	_cleanup_free_ char *millicpus = xasprintf("%ju", (uintmax_t)spec->millicpus);
	const char *const argv[KEEPER_ARGUMENTS + 1] = {
		KEEPER_PROGRAM,
		[KEEPER_ID] = spec->id,
		[KEEPER_CLASS] = spec->runtime,
		[KEEPER_SOCKET] = sandbox->socket,
		[KEEPER_LIB_DIR] = spec->lib_dir,
		[KEEPER_PRIVATE_DIR] = spec->private_dir,
		[KEEPER_CGROUP_DIR] = spec->cgroup_dir,
		[KEEPER_MEMORY] = memory,
		[KEEPER_MILLICPUS] = millicpus,
	};
	_cleanup_close_ int leash = -1;
	int pid;

	sandbox->log = memfd_create("log", MFD_CLOEXEC);
	pid = sandbox->log < 0 ? -errno : make_pipe(&leash, &sandbox->leash);
	pid = pid
	              ?: spawn_program(path, argv,
	                               (const int[]){ leash, sandbox->log, spec->netns_fd, input,
	                                              output },
	                               KEEPER_FD_END - SPAWN_FIRST_FD, false);
	if (pid < 0)
		return error_errno(err, pid, "cannot start %s", path);
	sandbox->keeper = pidfd_open(pid, 0);
	return sandbox->keeper < 0 ? error_errno(err, errno, "cannot watch %s", path) : 0;
}

static int watch(const struct corpoclaw_sandbox *sandbox, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(sandbox->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int open_channel(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                        struct error *err)
{
	_cleanup_close_ int input = -1, to_guest = -1, from_guest = -1, output = -1, files = -1;
	int r = make_pipe(&input, &to_guest) ?: make_pipe(&from_guest, &output);

	if (r < 0)
		return error_errno(err, r, "cannot make the guest's channel");
	fcntl(input, F_SETPIPE_SZ, PIPE_BYTES);
	fcntl(output, F_SETPIPE_SZ, PIPE_BYTES);
	r = start_keeper(sandbox, spec, input, output, err)
	            ?: bridge_start_on_pipes(&sandbox->bridge, spec, from_guest, to_guest, err);
	if (r < 0)
		return r;
	sandbox->control.fd = bridge_open_stream(&sandbox->bridge, STREAM_CONTROL);
	files = bridge_open_stream(&sandbox->bridge, STREAM_FILES);
	r = MIN(sandbox->control.fd, files);
	if (r < 0)
		return error_errno(err, r, "cannot give the guest its streams");
	sandbox->file_server = file_server_start(spec, files, err);
	if (sandbox->file_server < 0)
		return sandbox->file_server;
	sandbox->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	r = watch(sandbox, sandbox->control.fd) ?: watch(sandbox, sandbox->file_server);
	return r < 0 ? error_errno(err, r, "cannot watch the guest") : 0;
}

static int describe_launch(const struct corpoclaw_spec *spec, struct buffer *order,
                           struct error *err)
{
	_cleanup_(buffer_wipe) struct buffer body = {}, boot_id = {};
	int r = file_read(AT_FDCWD, BOOT_ID_PATH, BOOT_ID_MAX, &boot_id);

	if (r < 0)
		return error_errno(err, r, "cannot read " BOOT_ID_PATH);
	order_put_text(&body, FIELD_HOST_BOOT_ID, boot_id.data);
	order_put_number(&body, FIELD_FLAGS, command_merges_output(spec) ? GUEST_MERGES_OUTPUT : 0);
	order_put_number(&body, FIELD_UID, spec->uid);
	order_put_number(&body, FIELD_GID, spec->gid);
	r = command_put(spec, &body, err);
	order_put(order, ORDER_LAUNCH, body.data, body.size);
	return r;
}

static void report_mechanisms(const struct corpoclaw_spec *spec)
{
	spec->report_mechanism(spec->context, "vmm", "kata",
	                       "Kata's own configuration decides how its VMM is confined");
	spec->report_mechanism(spec->context, "kernel.socket_families", "guest-seccomp", NULL);
	spec->report_mechanism(
		spec->context, "kernel.modules", "guest-seccomp",
		spec->kill_on_module_call
			? "a module call kills its caller but not the sandbox, and is "
			  "not logged"
			: "a module call fails, but is not logged");
	spec->report_mechanism(spec->context, "lsm-profile", "none",
	                       "the workload makes no system call to the host");
	spec->report_mechanism(spec->context, "files.landlock", "none",
	                       "the host's read-only mounts stop writes");
}

static int launch(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                  struct error *err)
{
	const struct timeval patience = { .tv_sec = ORDER_PATIENCE_S };
	_cleanup_(buffer_wipe) struct buffer order = {};
	int r = describe_launch(spec, &order, err);

	if (r < 0)
		return r;
	report_mechanisms(spec);
	r = spec->commit(spec->context);
	if (r < 0)
		return error_errno(err, r, "the start was called off");
	r = open_channel(sandbox, spec, err);
	if (r < 0)
		return r;
	setsockopt(sandbox->control.fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	r = bridge_attach_stdio(&sandbox->bridge, spec->stdio)
	            ?: fd_write_all(sandbox->control.fd, order.data, order.size);
	/* If the keeper has failed already, wait() says why. */
	return r < 0 && r != -EPIPE ? error_errno(err, r, "cannot reach the guest") : 0;
}

static bool has_ended(int pidfd, int patience_ms)
{
	return pidfd < 0 || poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, patience_ms) > 0;
}

/* The guest loses its files and streams at once. containerd then ends it in Kata's own way. */
static int stop(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message)
{
	closep(&sandbox->leash);
	pidfd_end(&sandbox->file_server);
	bridge_close(&sandbox->bridge);
	if (has_ended(sandbox->keeper,
	              grpc_find_server(sandbox->socket, NULL) < 0 ? 0 : STOP_PATIENCE_MS))
		return 0;
	snprintf(message->text, sizeof(message->text),
	         "containerd has not yet removed the machine; its cgroup is killed now, "
	         "and " KEEPER_PROGRAM " goes on asking");
	return -ETIMEDOUT;
}

static void destroy(struct corpoclaw_sandbox *sandbox)
{
	if (has_ended(sandbox->keeper, 0))
		pidfd_end(&sandbox->keeper);
	closep(&sandbox->keeper);
	closep(&sandbox->control.fd);
	closep(&sandbox->log);
	closep(&sandbox->poll_fd);
	free(sandbox);
}

static int start(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out,
                 struct corpoclaw_message *message)
{
	struct corpoclaw_sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	struct error err;
	int r;

	sandbox->name = CORPOCLAW_FIELD(spec, runtime);
	sandbox->socket = cri_socket(&(struct cri){ .socket = CORPOCLAW_FIELD(spec, cri) });
	sandbox->bridge = (struct bridge)BRIDGE_INIT;
	sandbox->control.fd = sandbox->file_server = sandbox->keeper = -1;
	sandbox->leash = sandbox->log = sandbox->poll_fd = -1;
	sandbox->result = -EAGAIN;
	r = sandbox->name
	            ? launch(sandbox, spec, &err)
	            : error_set(&err, ENOSYS, "the agent is older than the plugin; restart it");
	if (!r) {
		*out = sandbox;
		return 0;
	}
	stop(sandbox, message);
	destroy(sandbox);
	return explain(message, r, &err);
}

static int poll_fd(struct corpoclaw_sandbox *sandbox)
{
	return sandbox->poll_fd;
}

static int hear(struct corpoclaw_sandbox *sandbox)
{
	int r = control_receive_status(&sandbox->control, &sandbox->failure);
	_cleanup_buffer_ struct buffer said = {};

	if (r != -EPIPE && (r != -EAGAIN || !has_ended(sandbox->file_server, 0)))
		return r;
	program_summarise_log(sandbox->log, &said);
	return error_set(&sandbox->failure, EIO, "%s failed: %s", sandbox->name,
	                 said.size ? said.data
	                           : "the guest's channel or its file server has ended");
}

static int await(struct corpoclaw_sandbox *sandbox, int *status, struct corpoclaw_message *message)
{
	if (sandbox->result == -EAGAIN)
		sandbox->result = hear(sandbox);
	if (sandbox->result < 0)
		return explain(message, sandbox->result, &sandbox->failure);
	*status = sandbox->result;
	return 0;
}

static int send_signal(struct corpoclaw_sandbox *sandbox, int number)
{
	return number <= 0 || number >= NSIG
	               ? -EINVAL
	               : control_send(&sandbox->control, INIT_SIGNAL, number, 0);
}

static int resize(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns)
{
	return control_send(&sandbox->control, INIT_RESIZE, rows, columns);
}

const struct corpoclaw_plugin corpoclaw_plugin = {
	.abi = CORPOCLAW_PLUGIN_ABI,
	.size = sizeof(corpoclaw_plugin),
	.name = "kata",
	.tier = "1",
	.flags = CORPOCLAW_IS_HOSTED_MACHINE,
	/* The shim, the VMM and the guest's kernel and agent. */
	.pids_overhead = 1024,
	.memory_overhead = 512 << 20,
	.probe = probe,
	.start = start,
	.poll_fd = poll_fd,
	.wait = await,
	.signal = send_signal,
	.resize = resize,
	.destroy = destroy,
	.list_classes = list_classes,
	.probe_class = probe_class,
	.stop = stop,
};
