/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The sensor's life, as schemas/guest_protocol.h has it. If it leaves while armed, the host kills.
 */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "agent/sensor/guest/sensor.h"
#include "base/clock.h"
#include "base/packet.h"

static int arm(struct guest_sensor *sensor, int rules, struct error *err)
{
	int r = rules_install(sensor, rules, err);

	if (r < 0)
		return r;
	/* What a warm-up's daemons did at the very end of its run is no part of this one. */
	ring_buffer__consume(sensor->ring);
	r = records_send_bare(sensor, GUEST__RECORD__TYPE_HELLO);
	if (r < 0)
		return error_errno(err, r, "cannot reach the host");
	sensor->armed = true;
	kernel_arm(sensor);
	return 0;
}

static int check_hooks(const struct guest_sensor *sensor, struct error *err)
{
	return kernel_is_intact(sensor) ? 0
	                                : error_set(err, EPERM, "its programs have been unhooked");
}

static int finish(struct guest_sensor *sensor, struct error *err)
{
	int r = check_hooks(sensor, err);

	if (r < 0)
		return r;
	kernel_disarm(sensor);
	r = records_send_bare(sensor, GUEST__RECORD__TYPE_END);
	sensor->armed = sensor->saw_init = sensor->told_cause = false;
	rules_release(sensor);
	r = r ?: kernel_reset(sensor);
	return r < 0 ? error_errno(err, r, "cannot finish") : 0;
}

/* Any failure is the sensor's last. */
static int answer(int result)
{
	int r = packet_send(SENSOR_FD_REQUESTS, &result, sizeof(result), -1, 0);

	return result ?: r;
}

static int obey(struct guest_sensor *sensor, struct error *err)
{
	_cleanup_close_ int rules = -1;
	uint8_t request;
	int r = packet_receive(SENSOR_FD_REQUESTS, &request, sizeof(request), &rules, 0);

	if (r < 0)
		return error_errno(err, r, "cannot hear init");
	if (request == SENSOR_REQUEST_ARM && !sensor->armed)
		return answer(arm(sensor, rules, err));
	if (request == SENSOR_REQUEST_FINISH && sensor->armed)
		return answer(finish(sensor, err));
	return answer(error_set(err, EPROTO, "init asks for %u out of turn", request));
}

static int serve(struct guest_sensor *sensor, struct error *err)
{
	uint64_t next_beat_ms = 0;
	int r = 0;

	while (!r) {
		struct pollfd fds[] = { { .fd = SENSOR_FD_REQUESTS, .events = POLLIN },
			                { .fd = sensor->enforcer.own[OWN_RING],
			                  .events = POLLIN } };
		uint64_t now_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;

		if (!sensor->armed) {
			r = obey(sensor, err);
			next_beat_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + sensor->heartbeat_ms;
		} else if (now_ms >= next_beat_ms) {
			r = check_hooks(sensor, err)
			            ?: records_send_bare(sensor, GUEST__RECORD__TYPE_HEARTBEAT);
			next_beat_ms = now_ms + sensor->heartbeat_ms;
		} else if (poll(fds, ARRAY_SIZE(fds), (int)(next_beat_ms - now_ms)) > 0) {
			r = fds[0].revents ? obey(sensor, err) : records_send(sensor, NULL);
		}
	}
	return r;
}

static int load(struct guest_sensor *sensor, struct error *err)
{
	sensor->records_fd = SENSOR_FD_RECORDS;
	sensor->init_fd = open(GUEST_SANDBOX_INIT, O_PATH | O_CLOEXEC);
	if (sensor->init_fd < 0)
		return error_errno(err, errno, "cannot open " GUEST_SANDBOX_INIT);
	return kernel_load(sensor, GUEST_CGROUP, err) ?: kernel_raise_priority(err);
}

int main(void)
{
	static struct guest_sensor sensor;
	struct error err = { "cannot reach the host" };
	int r;

	prctl(PR_SET_NAME, "corpoclaw-sense");
	signal(SIGPIPE, SIG_IGN);
	r = answer(load(&sensor, &err));
	if (!r)
		serve(&sensor, &err);
	fprintf(stderr, "the guest's sensor: %s\n", err.message);
	return EXIT_FAILURE;
}
