/* SPDX-License-Identifier: Apache-2.0 */
/* From the kernel's events, whose layout is this build's, to records that any release can read. */
#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "agent/sensor/guest/sensor.h"
#include "base/fd.h"
#include "base/message.h"

#define BATCH_BYTES (64u << 10)
#define RUN_BY_DESCRIPTOR "/dev/fd/"

static void put(struct guest_sensor *sensor, const Guest__Record *record)
{
	size_t size = guest__record__get_packed_size(record);

	buffer_append(&sensor->output, &(uint32_t){ htonl(size) }, sizeof(uint32_t));
	message_pack(&record->base, &sensor->output);
}

static ProtobufCBinaryData bytes_of(const char *text, size_t room)
{
	return (ProtobufCBinaryData){ strnlen(text, room), (uint8_t *)text };
}

static Guest__Process process_of(const struct process_info *info)
{
	Guest__Process process = GUEST__PROCESS__INIT;

	process.pid = info->pid;
	process.parent_pid = info->parent_pid;
	process.name = bytes_of(info->name, sizeof(info->name));
	return process;
}

static void put_exec(struct guest_sensor *sensor, const struct exec_report *report)
{
	const struct process_info *ancestors = (const struct process_info *)report->data;
	const char *path = (const char *)(ancestors + report->lineage_count);
	Guest__Process lineage[LINEAGE_MAX], *lineage_list[LINEAGE_MAX];
	Guest__Process process = process_of(&report->event.process);
	Guest__Record record = GUEST__RECORD__INIT;
	Guest__Exec exec = GUEST__EXEC__INIT;

	/* The sandbox's init is ours, and no event. */
	if (!sensor->saw_init && process.parent_pid == 1 &&
	    !strncmp(path, RUN_BY_DESCRIPTOR, strlen(RUN_BY_DESCRIPTOR))) {
		sensor->saw_init = true;
		return;
	}
	/* A privileged command has no PID namespace to end its lineage before the guest's init. */
	for (; exec.n_lineage < report->lineage_count && ancestors[exec.n_lineage].pid > 1;
	     exec.n_lineage++) {
		lineage[exec.n_lineage] = process_of(&ancestors[exec.n_lineage]);
		lineage_list[exec.n_lineage] = &lineage[exec.n_lineage];
	}
	exec.process = &process;
	exec.lineage = lineage_list;
	exec.path = bytes_of(path, report->path_size);
	exec.arguments = (ProtobufCBinaryData){ report->arguments_size,
		                                (uint8_t *)path + report->path_size };
	exec.arguments_cut = report->arguments_cut;
	record.type_case = GUEST__RECORD__TYPE_EXEC;
	record.exec = &exec;
	put(sensor, &record);
}

static void put_report(struct guest_sensor *sensor, const struct kernel_report *report)
{
	static const Guest__Access accesses[] = {
		[EVENT_FILE_OPEN] = GUEST__ACCESS__ACCESS_OPEN,
		[EVENT_FILE_EXEC] = GUEST__ACCESS__ACCESS_EXEC,
		[EVENT_FILE_LOAD] = GUEST__ACCESS__ACCESS_LOAD,
		[EVENT_FILE_CHANGE] = GUEST__ACCESS__ACCESS_CHANGE,
	};
	static const Guest__Call calls[] = {
		[MODULE_INIT] = GUEST__CALL__CALL_INIT,
		[MODULE_FINIT] = GUEST__CALL__CALL_FINIT,
		[MODULE_DELETE] = GUEST__CALL__CALL_DELETE,
		[MODULE_AUTOLOAD] = GUEST__CALL__CALL_AUTOLOAD,
	};
	ProtobufCBinaryData text = bytes_of(report->text.name, sizeof(report->text.name));
	const struct kernel_event *event = &report->event;
	Guest__Process process = process_of(&event->process);
	Guest__Refusal refusal = GUEST__REFUSAL__INIT;
	Guest__Module module = GUEST__MODULE__INIT;
	Guest__Record record = GUEST__RECORD__INIT;

	if (event->type == EVENT_MODULE) {
		module.process = &process;
		module.call = calls[event->operation];
		module.name = text;
		record.type_case = GUEST__RECORD__TYPE_MODULE;
		record.module = &module;
	} else {
		refusal.process = &process;
		refusal.access = accesses[event->type];
		refusal.rule = event->rule;
		refusal.unlisted = event->reason == REASON_UNLISTED_PROGRAM;
		refusal.killed = event->action == ACTION_KILL;
		refusal.path = text;
		record.type_case = GUEST__RECORD__TYPE_REFUSAL;
		record.refusal = &refusal;
	}
	put(sensor, &record);
}

int records_take_event(void *context, void *data, size_t size)
{
	const struct kernel_event *event = data;
	struct guest_sensor *sensor = context;
	struct kernel_report report = {};

	/* Word of a connect would seldom reach the host before the kill that its packet causes. */
	if (!sensor->armed || event->type == EVENT_LATCHED || event->type == EVENT_CONNECT)
		return 0;
	if (event->type == EVENT_EXEC) {
		put_exec(sensor, data);
	} else {
		memcpy(&report, data, MIN(size, sizeof(report)));
		put_report(sensor, &report);
	}
	return sensor->output.size < BATCH_BYTES ? 0 : -EAGAIN;
}

static void put_losses(struct guest_sensor *sensor)
{
	Guest__Record record = GUEST__RECORD__INIT;

	record.type_case = GUEST__RECORD__TYPE_LOST;
	record.lost =
		__atomic_exchange_n(&sensor->enforcer.state->events_lost, 0, __ATOMIC_RELAXED);
	if (record.lost)
		put(sensor, &record);
}

static int flush(struct guest_sensor *sensor)
{
	int r = fd_write_all(sensor->records_fd, sensor->output.data, sensor->output.size);

	if (sensor->output.size)
		buffer_truncate(&sensor->output, 0);
	return r;
}

int records_send(struct guest_sensor *sensor, const Guest__Record *record)
{
	const struct sandbox *state = sensor->enforcer.state;
	/* Read first, so that the events which led to the cause come before it. */
	bool latched = __atomic_load_n(&state->state, __ATOMIC_ACQUIRE) == SANDBOX_LATCHED;
	int r = 0;

	/*
	 * A ringful at most: however fast more come, the cause and the next request get their turn.
	 */
	for (size_t sent = 0; !r && sent <= EVENT_RING_BYTES && sensor->armed &&
	                      ring_buffer__consume(sensor->ring) == -EAGAIN;
	     sent += BATCH_BYTES)
		r = flush(sensor);
	put_losses(sensor);
	if (latched && !sensor->told_cause) {
		put_report(sensor, &state->cause);
		sensor->told_cause = true;
	}
	if (record)
		put(sensor, record);
	return r ?: flush(sensor);
}

int records_send_bare(struct guest_sensor *sensor, Guest__Record__TypeCase type)
{
	Guest__Record record = GUEST__RECORD__INIT;

	record.type_case = type;
	if (type == GUEST__RECORD__TYPE_HELLO)
		record.hello = GUEST__VERSION__VERSION_CURRENT;
	return records_send(sensor, &record);
}
