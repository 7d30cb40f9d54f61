/* SPDX-License-Identifier: Apache-2.0 */
/* What the host tells its guest. */
#include <sys/random.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "plugins/vm/command.h"
#include "plugins/vm/sandbox.h"

#define SEED_SIZE 64
#define ETC_FILE_MAX (1u << 20)

/* The socket has a time limit. Half an order would garble the rest, so that ends the channel. */
static int send_order(const struct corpoclaw_sandbox *sandbox, enum order_type type,
                      const struct buffer *body, int flags)
{
	_cleanup_(buffer_wipe) struct buffer order = {};
	ssize_t sent;

	order_put(&order, type, body->data, body->size);
	sent = send(sandbox->control.fd, order.data, order.size, flags | MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	if ((size_t)sent == order.size)
		return 0;
	shutdown(sandbox->control.fd, SHUT_RDWR);
	return -ETIMEDOUT;
}

/* If the machine has failed already, ready() or wait() says why. */
static int deliver(const struct corpoclaw_sandbox *sandbox, enum order_type type,
                   const struct buffer *body, struct error *err)
{
	int r = send_order(sandbox, type, body, 0);

	return r < 0 && r != -EPIPE ? error_errno(err, r, "cannot reach the guest") : 0;
}

int orders_call(const struct corpoclaw_sandbox *sandbox, struct error *err)
{
	return deliver(sandbox, ORDER_CALL, &(struct buffer){}, err);
}

int orders_wake(const struct corpoclaw_sandbox *sandbox, struct error *err)
{
	const struct corpoclaw_machine *machine = sandbox->vm.machine;
	_cleanup_(buffer_wipe) struct buffer order = {}, seed = {};

	order_put(&order, FIELD_NETWORK, machine->network, machine->network->size);
	if (CORPOCLAW_FIELD(machine, protection))
		return deliver(sandbox, ORDER_WAKE, &order, err);
	if (getrandom(buffer_extend(&seed, SEED_SIZE), SEED_SIZE, 0) != SEED_SIZE)
		return error_errno(err, errno, "cannot get random bytes");
	order_put_number(
		&order, FIELD_FLAGS,
		(machine->root_disk ? GUEST_HAS_DISKS : 0) |
			(machine->pci_devices && *machine->pci_devices ? GUEST_HAS_DEVICES : 0) |
			(machine->restore_from ? GUEST_IS_CLONE : 0));
	order_put_number(&order, FIELD_TIME, clock_ns(CLOCK_REALTIME));
	order_put_text(&order, FIELD_HOSTNAME, sandbox->vm.spec->id);
	order_put(&order, FIELD_SEED, seed.data, seed.size);
	return deliver(sandbox, ORDER_WAKE, &order, err);
}

static bool is_masked(const struct corpoclaw_spec *spec, const char *path)
{
	for (const char *const *mask = spec->denied_paths; mask && *mask; mask++)
		if (text_path_below(path, *mask))
			return true;
	return false;
}

/* Those that say who and where the sandbox is. With a root disk, the agent has written them all. */
static int put_etc_files(const struct corpoclaw_spec *spec, struct buffer *order, struct error *err)
{
	static const char *const names[] = { "passwd", "group", "hostname", "hosts",
		                             "resolv.conf" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_cleanup_free_ char *path = xasprintf("%s/etc/%s", spec->root, names[i]);
		_cleanup_buffer_ struct buffer field = {};
		int r;

		/* The open of a mask would wait for this very process's verdict. */
		if (is_masked(spec, path + strlen(spec->root)))
			continue;
		buffer_append(&field, names[i], strlen(names[i]) + 1);
		r = file_read(AT_FDCWD, path, ETC_FILE_MAX, &field);
		if (r < 0)
			return error_errno(err, r, "cannot read the sandbox's /etc/%s", names[i]);
		order_put(order, FIELD_ETC_FILE, field.data, field.size);
	}
	return 0;
}

int orders_describe_launch(const struct corpoclaw_sandbox *sandbox,
                           const struct corpoclaw_spec *spec, struct buffer *order,
                           struct error *err)
{
	bool rehearses = sandbox->phase == PHASE_REHEARSING;

	order_put_number(order, FIELD_FLAGS,
	                 (spec->privileged ? GUEST_PRIVILEGED : 0) |
	                         (rehearses ? GUEST_REHEARSES : 0) |
	                         (!rehearses && command_takes_execs(spec) ? GUEST_TAKES_EXECS : 0) |
	                         (command_merges_output(spec) ? GUEST_MERGES_OUTPUT : 0) |
	                         (spec->machine->save_to ? GUEST_WARMS_UP : 0));
	order_put_number(order, FIELD_TIME, clock_ns(CLOCK_REALTIME));
	order_put_number(order, FIELD_UID, spec->uid);
	order_put_number(order, FIELD_GID, spec->gid);
	order_put_number(order, FIELD_MEMORY_LIMIT, spec->memory_limit);
	order_put_number(order, FIELD_PIDS_LIMIT, spec->pids_limit);
	order_put(order, FIELD_SENSOR_RULES, spec->sensor_rules, spec->sensor_rules_size);
	for (const char *const *share = spec->shares; share && *share; share++)
		order_put_text(order, FIELD_SHARE, *share);
	return (spec->machine->root_disk && !rehearses ? put_etc_files(spec, order, err) : 0)
	               ?: (*spec->argv ? command_put(spec, order, err) : 0);
}

int orders_launch(const struct corpoclaw_sandbox *sandbox, const struct buffer *order,
                  struct error *err)
{
	return deliver(sandbox, ORDER_LAUNCH, order, err);
}

int orders_tell_init(const struct corpoclaw_sandbox *sandbox, enum init_message_type type,
                     uint16_t value, uint16_t detail)
{
	const struct init_message message = { INIT_PROTOCOL_VERSION, type, value, detail };
	_cleanup_buffer_ struct buffer order = {};

	order_put(&order, FIELD_MESSAGE, &message, sizeof(message));
	return send_order(sandbox, ORDER_TO_INIT, &order, MSG_DONTWAIT);
}

int orders_park(const struct corpoclaw_sandbox *sandbox)
{
	return send_order(sandbox, ORDER_PARK, &(struct buffer){}, MSG_DONTWAIT);
}
