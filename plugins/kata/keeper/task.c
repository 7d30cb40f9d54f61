/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"
#include "base/text.h"
#include "plugins/kata/keeper/parts.h"
#include "schemas/containerd.pb-c.h"

#define CONTAINERS(name) "/containerd.services.containers.v1.Containers/" name
#define TASKS(name) "/containerd.services.tasks.v1.Tasks/" name
#define NAMESPACE "corpoclaw"
#define KEEPER_LABEL "corpoclaw.io/keeper"
#define PATIENCE_MS 20000
#define BOOT_PATIENCE_MS 600000
#define WAIT_MS 3600000
#define COMMAND_LINE_MAX 65536

static struct grpc_call describe(const char *socket, const char *method,
                                 const ProtobufCMessage *request)
{
	return (struct grpc_call){ .socket = socket,
		                   .method = method,
		                   .space = NAMESPACE,
		                   .timeout_ms = PATIENCE_MS,
		                   .request = request };
}

static int call_about(const char *socket, const char *method, const char *name, struct error *err)
{
	Containerd__Reference request = CONTAINERD__REFERENCE__INIT;
	struct grpc_call call = describe(socket, method, &request.base);

	request.id = (char *)name;
	return grpc_call(&call, NULL, err);
}

static Containerd__Any wrap(const char *type, void *data, size_t size)
{
	Containerd__Any any = CONTAINERD__ANY__INIT;

	any.type_url = (char *)type;
	any.value = (ProtobufCBinaryData){ size, data };
	return any;
}

static Containerd__Any wrap_options(const char *config_path, struct buffer *packed)
{
	Containerd__ShimOptions options = CONTAINERD__SHIM_OPTIONS__INIT;

	options.config_path = (char *)config_path;
	message_pack(&options.base, packed);
	return wrap("runtimeoptions.v1.Options", packed->data, packed->size);
}

static int create_container(const char *socket, const struct container *ours, struct error *err)
{
	Containerd__ContainerRequest request = CONTAINERD__CONTAINER_REQUEST__INIT;
	struct grpc_call call = describe(socket, CONTAINERS("Create"), &request.base);
	_cleanup_free_ char *json = spec_make(ours), *pid = xasprintf("%d", getpid());
	Containerd__Container container = CONTAINERD__CONTAINER__INIT;
	Containerd__Runtime runtime = CONTAINERD__RUNTIME__INIT;
	Cri__Pair label = CRI__PAIR__INIT, *labels[] = { &label };
	_cleanup_buffer_ struct buffer packed = {};
	Containerd__Any options = wrap_options(ours->handler->config_path, &packed), spec;

	if (!json)
		return error_set(err, EILSEQ, "the cgroup's path is not UTF-8");
	spec = wrap("types.containerd.io/opencontainers/runtime-spec/1/Spec", json, strlen(json));
	label.key = KEEPER_LABEL;
	label.value = pid;
	runtime.name = (char *)ours->handler->type;
	runtime.options = packed.size ? &options : NULL;
	container.id = (char *)ours->name;
	container.labels = labels;
	container.n_labels = ARRAY_SIZE(labels);
	container.runtime = &runtime;
	container.spec = &spec;
	request.container = &container;
	return grpc_call(&call, NULL, err);
}

/* It is never called off: containerd might finish it after we had found nothing to remove. */
int task_create(const char *socket, const struct container *container, struct error *err)
{
	_cleanup_free_ char *input = spec_path_of(KEEPER_FD_INPUT);
	_cleanup_free_ char *output = spec_path_of(KEEPER_FD_OUTPUT);
	_cleanup_free_ char *errors = spec_path_of(container->errors);
	Containerd__TaskRequest request = CONTAINERD__TASK_REQUEST__INIT;
	struct grpc_call call = describe(socket, TASKS("Create"), &request.base);
	Containerd__Mount disk = CONTAINERD__MOUNT__INIT, *root[] = { &disk };
	_cleanup_grpc_ Containerd__Task *task = NULL;
	char *options[] = { "ro" };
	int r;

	disk.type = "ext4";
	disk.source = (char *)container->disk;
	disk.options = options;
	disk.n_options = ARRAY_SIZE(options);
	request.id = (char *)container->name;
	request.root = root;
	request.n_root = ARRAY_SIZE(root);
	request.input = input;
	request.output = output;
	request.errors = errors;
	request.runtime_path = (char *)container->handler->path;
	call.timeout_ms = BOOT_PATIENCE_MS;
	call.answer = &containerd__task__descriptor;
	r = create_container(socket, container, err) ?: grpc_call(&call, (void *)&task, err);
	return r ?: (int)MIN(task->pid, INT32_MAX);
}

int task_start(const char *socket, const char *name, struct error *err)
{
	return call_about(socket, TASKS("Start"), name, err);
}

int task_wait(const char *socket, const char *name, int interrupt, struct error *err)
{
	Containerd__Reference request = CONTAINERD__REFERENCE__INIT;
	struct grpc_call call = describe(socket, TASKS("Wait"), &request.base);
	_cleanup_grpc_ Containerd__Ending *ending = NULL;

	request.id = (char *)name;
	call.timeout_ms = WAIT_MS;
	call.interrupt = &interrupt;
	call.answer = &containerd__ending__descriptor;
	return grpc_call(&call, (void *)&ending, err) ?: (int)MIN(ending->status, UINT8_MAX);
}

static int unless_absent(int result)
{
	return result == -ENOENT ? 0 : result;
}

int task_remove(const char *socket, const char *name, struct error *err)
{
	Containerd__KillRequest request = CONTAINERD__KILL_REQUEST__INIT;
	struct grpc_call call = describe(socket, TASKS("Kill"), &request.base);

	request.id = (char *)name;
	request.signal = SIGKILL;
	request.all = true;
	if (grpc_call(&call, NULL, err) == 0)
		call_about(socket, TASKS("Wait"), name, err);
	return unless_absent(call_about(socket, TASKS("Delete"), name, err))
	               ?: unless_absent(call_about(socket, CONTAINERS("Delete"), name, err));
}

/* A pid may have passed to another process, but not with this sandbox's id. */
static bool has_lost_keeper(const Containerd__Container *container)
{
	const char *pid = cri_lookup(container->labels, container->n_labels, KEEPER_LABEL);
	_cleanup_buffer_ struct buffer found = {}, wanted = {};
	_cleanup_free_ char *path = NULL;
	int r;

	if (!pid || !text_starts_with(container->id, NAME_PREFIX))
		return false;
	path = xasprintf("/proc/%lu/cmdline", strtoul(pid, NULL, 10));
	buffer_printf(&wanted, KEEPER_PROGRAM "%c%s%c", 0, container->id + strlen(NAME_PREFIX), 0);
	r = file_read(AT_FDCWD, path, COMMAND_LINE_MAX, &found);
	if (r < 0)
		return r == -ENOENT || r == -ESRCH || r == -EFBIG;
	return found.size < wanted.size || memcmp(found.data, wanted.data, wanted.size) != 0;
}

void task_sweep(const char *socket)
{
	Cri__Empty request = CRI__EMPTY__INIT;
	struct grpc_call call = describe(socket, CONTAINERS("List"), &request.base);
	_cleanup_grpc_ Containerd__Containers *all = NULL;

	call.answer = &containerd__containers__descriptor;
	if (grpc_call(&call, (void *)&all, NULL) < 0)
		return;
	for (size_t i = 0; i < all->n_items; i++)
		if (has_lost_keeper(all->items[i]))
			task_remove(socket, all->items[i]->id, NULL);
}
