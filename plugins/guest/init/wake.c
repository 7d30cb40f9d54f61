/* SPDX-License-Identifier: Apache-2.0 */
/* Going into a snapshot, and coming out of one as a machine like no other. */
#include <linux/random.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "plugins/guest/init/guest.h"

#define DRIVER_PATIENCE_S 120 /* a GPU's firmware takes seconds to boot, each */
#define UUID_SIZE 37          /* with its newline */

/* Entropy that is only added waits in the pool; the generator takes it when it is told to. */
static int reseed(struct order_value seed)
{
	_cleanup_close_ int device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	_cleanup_free_ struct rand_pool_info *entropy = xcalloc(1, sizeof(*entropy) + seed.size);
	int r;

	if (!seed.size)
		return -EBADMSG;
	entropy->buf_size = (int)seed.size;
	entropy->entropy_count = entropy->buf_size * 8;
	memcpy(entropy->buf, seed.data, seed.size);
	r = device < 0 || ioctl(device, RNDADDENTROPY, entropy) < 0 ||
	                    ioctl(device, RNDRESEEDCRNG, 0) < 0
	            ? -errno
	            : 0;
	explicit_bzero(entropy->buf, seed.size);
	return r;
}

int guest_set_clock(struct reader order)
{
	uint64_t now = order_number(order, FIELD_TIME);
	const struct timespec time = { now / NS_PER_SECOND, now % NS_PER_SECOND };

	return clock_settime(CLOCK_REALTIME, &time) < 0 ? -errno : 0;
}

static int new_uuid(struct buffer *out)
{
	return file_read(AT_FDCWD, "/proc/sys/kernel/random/uuid", UUID_SIZE, out);
}

static int renew_machine_id(void)
{
	_cleanup_buffer_ struct buffer uuid = {}, digits = {};
	int r = new_uuid(&uuid);

	for (size_t i = 0; i < uuid.size; i++)
		if (uuid.data[i] != '-')
			buffer_append(&digits, &uuid.data[i], 1);
	return r ?: root_write_etc("machine-id", digits.data, digits.size);
}

static int renew_identity(const struct guest *guest, struct reader order)
{
	const char *hostname = order_text(order_find(order, FIELD_HOSTNAME)) ?: "";
	_cleanup_buffer_ struct buffer boot_id = {};

	if (sethostname(hostname, strlen(hostname)) < 0)
		return -errno;
	return guest_set_clock(order) ?: new_uuid(&boot_id) ?:
	       file_printf(AT_FDCWD, GUEST_BOOT_ID, "%s", boot_id.data) ?:
	       (guest->has_disks ? renew_machine_id() : 0);
}

static int bring_network_up(struct order_value field)
{
	struct corpoclaw_network network = {};

	if (!field.data)
		return -EBADMSG;
	memcpy(&network, field.data, MIN(field.size, sizeof(network)));
	return network_up(&network);
}

static int devices_prepare(void)
{
	return hooks_run_in(GUEST_DEVICE_HOOKS, DRIVER_PATIENCE_S) ?: devices_show();
}

/* What a warm-up left running is thawed after the reseed, and has a network only after its hook. */
int guest_wake(struct guest *guest, struct reader order)
{
	uint64_t flags = order_number(order, FIELD_FLAGS);
	bool needs_disks = (flags & GUEST_HAS_DISKS) && !guest->has_disks;

	guest->has_disks = flags & GUEST_HAS_DISKS;
	return channel_check(guest, GUEST_STEP_RESEED, reseed(order_find(order, FIELD_SEED))) ?:
	       channel_check(guest, GUEST_STEP_SENSOR, guest->sensor_error) ?:
	       channel_check(guest, GUEST_STEP_DISKS, needs_disks ? root_mount_disks() : 0) ?:
	       channel_check(guest, GUEST_STEP_IDENTITY, renew_identity(guest, order)) ?:
	       channel_check(guest, GUEST_STEP_HOOKS,
	                     flags & GUEST_IS_CLONE ? workload_freeze(false) ?: hooks_run() : 0) ?:
	       channel_check(guest, GUEST_STEP_DEVICES, flags & GUEST_HAS_DEVICES ? devices_prepare() : 0) ?:
	       channel_check(guest, GUEST_STEP_NETWORK,
	                     bring_network_up(order_find(order, FIELD_NETWORK)));
}

int guest_park(struct guest *guest)
{
	int r = workload_freeze(true);

	sockets_abort(); /* while the peers can still be told */
	r = r ?: network_down();
	root_unmount_files(guest);
	sync(); /* or each clone would write the same pages out */
	return r;
}
