/* SPDX-License-Identifier: Apache-2.0 */
/* A virtual machine's life, from its boot to its snapshot or its end. */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/pidfd.h"

#include "plugins/oci/explain.h"
#include "plugins/vm/sandbox.h"

#define PARK_PATIENCE_MS 300000 /* it writes out all that the warm-up has made */

DEFINE_CLEANUP(struct corpoclaw_sandbox *, vm_destroy)

void vm_note_mechanism(struct vm *vm, const char *rule, const char *mechanism,
                       const char *limitation)
{
	*ARRAY_PUSH(vm->notes, vm->note_count) = (struct vm_note){ rule, mechanism, limitation };
}

static int boot(struct corpoclaw_sandbox *sandbox, struct error *err)
{
	const struct jail *jail = &sandbox->vm.jail;
	int r = sandbox->vmm->boot(&sandbox->vm, err);

	if (r < 0)
		return r;
	sandbox->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	r = sandbox->poll_fd < 0 ? -errno : streams_watch(sandbox, jail->pidfd);
	r = r ?: streams_watch(sandbox, jail->alarm_fd);
	if (r < 0)
		return error_errno(err, r, "cannot watch %s", sandbox->vmm->program);
	return streams_open(sandbox, err) ?: orders_wake(sandbox, err);
}

int vm_boot(const struct vmm *vmm, const struct corpoclaw_spec *spec,
            struct corpoclaw_sandbox **out, struct corpoclaw_message *message)
{
	_cleanup_(vm_destroyp) struct corpoclaw_sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	struct error err;
	int r;

	*sandbox = (struct corpoclaw_sandbox){
		.vmm = vmm,
		.vm = { .spec = spec,
		        .machine = spec->machine,
		        .jail = JAIL_INIT,
		        .channel_fd = -1,
		        .api_fd = -1 },
		.bridge = BRIDGE_INIT,
		.control.fd = -1,
		.file_server = -1,
		.poll_fd = -1,
		.result = -EAGAIN,
	};
	r = hearing_check_alarm(sandbox, boot(sandbox, &err), &err);
	if (!r)
		*out = TAKE_PTR(sandbox);
	return explain(message, r, &err);
}

/*
 * A step that has succeeded leaves more to wait for. One that has failed must not look like that.
 */
static int wait_after(int step)
{
	return step == -EAGAIN ? -EIO : step ?: -EAGAIN;
}

int vm_ready(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message)
{
	struct error *err = &sandbox->failure;

	hearing_take(sandbox);
	if (sandbox->result >= 0) /* the rehearsal's status */
		sandbox->result = wait_after(rehearsal_end(sandbox, err));
	else if (sandbox->result == -EAGAIN && sandbox->phase == PHASE_READY) {
		if (!sandbox->vm.machine->waits || sandbox->rehearsed)
			return 0;
		sandbox->result = wait_after(rehearsal_begin(sandbox, err));
	}
	return explain(message, sandbox->result, &sandbox->failure);
}

/*
 * Until the commit the guest has no stream of the user's, so what it does by itself shows nowhere.
 */
static int launch(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                  struct error *err)
{
	const struct jail *jail = &sandbox->vm.jail;
	_cleanup_(buffer_wipe) struct buffer order = {};
	/* Such a guest has its own command, and takes no file and no stream. */
	bool sealed = CORPOCLAW_FIELD(sandbox->vm.machine, protection);
	int r = sealed ? 0 : streams_serve_files(sandbox, spec, err);

	if (!r && !sealed)
		r = orders_describe_launch(sandbox, spec, &order, err);
	if (r < 0)
		return r;
	spec->report_mechanism(spec->context, "vmm", jail->mechanism, jail->limitation);
	for (size_t i = 0; i < sandbox->vm.note_count; i++) {
		const struct vm_note *note = &sandbox->vm.notes[i];

		spec->report_mechanism(spec->context, note->rule, note->mechanism,
		                       note->limitation);
	}
	r = spec->commit(spec->context);
	if (r < 0)
		return error_errno(err, r, "the start was called off");
	sandbox->phase = PHASE_LAUNCHED;
	if (sealed)
		return orders_launch(sandbox, &order, err);
	r = streams_watch(sandbox, sandbox->file_server) ?: streams_attach_sensor(sandbox, spec) ?:
	    bridge_attach_stdio(&sandbox->bridge, spec->stdio);
	return r < 0 ? error_errno(err, r, "cannot give the guest its streams")
	             : orders_launch(sandbox, &order, err);
}

int vm_launch(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
              struct corpoclaw_message *message)
{
	struct error err;

	return explain(message, launch(sandbox, spec, &err), &err);
}

int vm_poll_fd(struct corpoclaw_sandbox *sandbox)
{
	return sandbox->poll_fd;
}

int vm_wait(struct corpoclaw_sandbox *sandbox, int *status, struct corpoclaw_message *message)
{
	hearing_take(sandbox);
	if (sandbox->result < 0)
		return explain(message, sandbox->result, &sandbox->failure);
	*status = sandbox->result;
	if (sandbox->control.incoming.detail)
		snprintf(message->text, sizeof(message->text),
		         "the sandbox reached limits.memory or its guest's memory, and the kernel "
		         "killed a process in it");
	return 0;
}

int vm_signal(struct corpoclaw_sandbox *sandbox, int number)
{
	return number <= 0 || number >= NSIG ? -EINVAL
	                                     : orders_tell_init(sandbox, INIT_SIGNAL, number, 0);
}

int vm_resize(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns)
{
	return orders_tell_init(sandbox, INIT_RESIZE, rows, columns);
}

/* A VMM that stops waits for its disk's requests, but need not sync them. */
static int sync_own_disk(const struct corpoclaw_machine *machine, struct error *err)
{
	_cleanup_close_ int disk = -1;

	if (!machine->own_disk)
		return 0;
	disk = open(machine->own_disk, O_RDONLY | O_CLOEXEC);
	if (disk < 0 || fsync(disk) < 0)
		return error_errno(err, errno, "cannot flush the machine's disk");
	return 0;
}

int vm_save(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message)
{
	struct error *err = &sandbox->failure;
	int r = orders_park(sandbox);

	if (r < 0)
		return explain(message, error_errno(err, r, "cannot reach the guest"), err);
	r = hearing_await_parked(sandbox, PARK_PATIENCE_MS) ?:
	    bridge_part(&sandbox->bridge, PARK_PATIENCE_MS, err) ?:
	    sandbox->vmm->save(&sandbox->vm, err) ?: sync_own_disk(sandbox->vm.machine, err);
	return explain(message, hearing_check_alarm(sandbox, r, err), err);
}

void vm_destroy(struct corpoclaw_sandbox *sandbox)
{
	hearing_check_alarm(sandbox, 0, NULL); /* one that came after the exit status */
	jail_close(&sandbox->vm.jail);
	bridge_close(&sandbox->bridge);
	pidfd_end(&sandbox->file_server);
	closep(&sandbox->control.fd);
	closep(&sandbox->poll_fd);
	closep(&sandbox->vm.channel_fd);
	closep(&sandbox->vm.api_fd);
	free(sandbox->vm.vsock_path);
	free(sandbox->vm.notes);
	free(sandbox);
}
