/* SPDX-License-Identifier: Apache-2.0 */
/* The sensor's hold on its kernel. All that is slow happens here, before any snapshot. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/enforce/hooks.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/programs.h"
#include "agent/sensor/guest/sensor.h"
#include "base/cleanup.h"
#include "base/file.h"

#define PRIORITY 50

static const uint32_t slot;

static int add_map(struct enforcer *enforcer, enum own_map which, const char *outer, int fd)
{
	enforcer->own[which] = fd;
	return fd < 0 ? fd : pinned_map_set(SENSOR_PINS, outer, &slot, &fd);
}

static int make_maps(struct enforcer *enforcer)
{
	LIBBPF_OPTS(bpf_map_create_opts, sparse, .map_flags = BPF_F_NO_PREALLOC);

	return add_map(enforcer, OWN_RING, "rings",
	               bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, EVENT_RING_BYTES, NULL)) ?:
	       add_map(enforcer, OWN_FILES, "files",
	               bpf_map_create(BPF_MAP_TYPE_HASH, "files", sizeof(struct file_key),
	                              sizeof(struct file_mark), FILE_MARKS_MAX, &sparse)) ?:
	       pinned_map_set(SENSOR_PINS, "cgroups", &enforcer->cgroup_id, &slot);
}

static int open_pins(struct guest_sensor *sensor)
{
	_cleanup_close_ int array = pin_open(SENSOR_PINS, "sandboxes");
	struct enforcer *enforcer = &sensor->enforcer;
	struct stat pins;

	enforcer->mark_file_fd = pin_open(SENSOR_PINS, PIN_MARK_FILE);
	sensor->cgroups_map = pin_open(SENSOR_PINS, "cgroups");
	if (array < 0 || enforcer->mark_file_fd < 0 || sensor->cgroups_map < 0)
		return -ENOENT;
	enforcer->state =
		mmap(NULL, sizeof(*enforcer->state), PROT_READ | PROT_WRITE, MAP_SHARED, array, 0);
	if (enforcer->state == MAP_FAILED || stat(SENSOR_PINS, &pins) < 0)
		return -errno;
	sensor->pins_changed = pins.st_ctim;
	sensor->ring = ring_buffer__new(enforcer->own[OWN_RING], records_take_event, sensor, NULL);
	return sensor->ring ? 0 : -errno;
}

int kernel_load(struct guest_sensor *sensor, const char *workload_cgroup, struct error *err)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = SENSOR_PINS);
	_cleanup_close_ int cgroup = open(workload_cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	int r;

	if (cgroup < 0 || fstat(cgroup, &status) < 0)
		return error_errno(err, errno, "cannot open %s", workload_cgroup);
	sensor->enforcer.cgroup_id = status.st_ino;
	if (mkdir(SENSOR_PINS, 0700) < 0)
		return error_errno(err, errno, "cannot make " SENSOR_PINS);
	r = hooks_load_lsm(&options, cgroup, err) ?: hooks_load_tracepoints(&options, cgroup, err);
	if (!r && sensor->guards_pod)
		r = hooks_watch_module_calls(SENSOR_PINS, status.st_ino, err);
	if (r < 0)
		return r;
	r = make_maps(&sensor->enforcer) ?: open_pins(sensor) ?: kernel_reset(sensor);
	return r < 0 ? error_errno(err, r, "cannot make the BPF maps") : 0;
}

int kernel_raise_priority(struct error *err)
{
	const struct rlimit open_files = { 2 * FILE_MARKS_MAX, 2 * FILE_MARKS_MAX };
	int r = file_printf(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");

	malloc_trim(0); /* libbpf has read all of the kernel's types */
	if (r < 0 || setrlimit(RLIMIT_NOFILE, &open_files) < 0 ||
	    mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0 ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ PRIORITY }) < 0)
		return error_errno(err, r ?: errno, "cannot raise its priority");
	return 0;
}

void kernel_arm(struct guest_sensor *sensor)
{
	struct sandbox *state = sensor->enforcer.state;

	/* Nothing of the runtime's runs in the cgroup, and a warm-up's daemons are the workload. */
	state->init_started = true;
	state->state = SANDBOX_RUNNING;
	__atomic_store_n(&state->cgroup_id, sensor->enforcer.cgroup_id, __ATOMIC_SEQ_CST);
}

void kernel_disarm(struct guest_sensor *sensor)
{
	struct sandbox *state = sensor->enforcer.state;

	__atomic_store_n(&state->cgroup_id, 0, __ATOMIC_SEQ_CST);
	/* Yielding would not do: the task that is writing the cause has a lower priority. */
	while (__atomic_load_n(&state->state, __ATOMIC_ACQUIRE) == SANDBOX_LATCHING)
		usleep(1000);
}

void kernel_clear_marks(struct guest_sensor *sensor)
{
	int marks = sensor->enforcer.own[OWN_FILES];
	struct file_key key;

	for (bool more = !bpf_map_get_next_key(marks, NULL, &key); more;) {
		struct file_key doomed = key;

		more = !bpf_map_get_next_key(marks, &doomed, &key);
		bpf_map_delete_elem(marks, &doomed);
	}
}

int kernel_reset(struct guest_sensor *sensor)
{
	struct enforcer *enforcer = &sensor->enforcer;

	*enforcer->state = (struct sandbox){ .slot = slot };
	kernel_clear_marks(sensor);
	if (sensor->init_fd < 0)
		return 0;
	return enforcer_mark_file(enforcer, sensor->init_fd, 0,
	                          (struct file_mark){ .flags = FILE_INIT });
}

bool kernel_is_intact(const struct guest_sensor *sensor)
{
	const struct enforcer *enforcer = &sensor->enforcer;
	struct stat pins;
	uint32_t found;

	return enforcer->state->cgroup_id == enforcer->cgroup_id &&
	       !bpf_map_lookup_elem(sensor->cgroups_map, &enforcer->cgroup_id, &found) &&
	       found == slot && !stat(SENSOR_PINS, &pins) &&
	       pins.st_ctim.tv_sec == sensor->pins_changed.tv_sec &&
	       pins.st_ctim.tv_nsec == sensor->pins_changed.tv_nsec;
}
