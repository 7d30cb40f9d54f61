/* SPDX-License-Identifier: Apache-2.0 */
/* From what a sensor inside the sandbox says to events and kills. Its word grants nothing. */
#include <linux/openat2.h>
#include <poll.h>

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define RECORDS_AT_ONCE 256
#define PATIENCE_MS 10000

bool supervisor_has_guest_sensor(const struct supervisor *supervisor)
{
	return CORPOCLAW_FIELD(supervisor->plugin, sensor_format) == CORPOCLAW_SENSOR_GUEST &&
	       !supervisor_is_sealed(supervisor);
}

bool supervisor_has_sensor(const struct supervisor *supervisor)
{
	return CORPOCLAW_FIELD(supervisor->plugin, sensor_format) == CORPOCLAW_SENSOR_GVISOR ||
	       supervisor_has_guest_sensor(supervisor);
}

int supervisor_open_sensor(struct supervisor *supervisor, struct error *err)
{
	const struct sensor_options options = {
		.socket_path = SLOT_PLUGIN "/" CORPOCLAW_SENSOR_SOCKET,
		.root = supervisor->rootfs.root,
		.id = slot_workload_id(),
		.format = CORPOCLAW_FIELD(supervisor->plugin, sensor_format),
	};

	if (!supervisor_has_sensor(supervisor))
		return 0;
	supervisor->slot.enforcer->state->ledger.has_sensor = true;
	supervisor->spec.sensor_topics =
		CORPOCLAW_SENSE_EXECS | CORPOCLAW_SENSE_MODULE_CALLS | CORPOCLAW_SENSE_CONNECTS;
	if (supervisor->rootfs.masked_count)
		supervisor->spec.sensor_topics |= CORPOCLAW_SENSE_FILES;
	if (supervisor_has_guest_sensor(supervisor)) {
		supervisor_encode_rules(supervisor, &supervisor->guest.rules);
		supervisor->spec.sensor_rules = supervisor->guest.rules.data;
		supervisor->spec.sensor_rules_size = supervisor->guest.rules.size;
	}
	return sensor_start(&supervisor->sensor, &options, err);
}

static struct kernel_report report_of(const struct sensor_record *record,
                                      enum kernel_event_type type, enum action action,
                                      enum reason reason)
{
	return (struct kernel_report){ .event = { .time_ns = clock_ns(CLOCK_MONOTONIC),
		                                  .type = type,
		                                  .action = action,
		                                  .reason = reason,
		                                  .process = record->call.event.process,
		                                  .seen_by_guest = true } };
}

/* The latch's cause is logged with the kill. */
static void act_on(struct supervisor *supervisor, const struct kernel_report *report)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;
	const struct kernel_report *cause;

	if (report->event.action == ACTION_KILL)
		enforcer_latch(enforcer, report);
	cause = enforcer_violation(enforcer);
	if (!cause || cause->event.type != report->event.type ||
	    cause->event.time_ns != report->event.time_ns)
		supervisor_record(supervisor, report);
}

static void act_on_path(struct supervisor *supervisor, struct kernel_report *report,
                        const struct sensor_record *record)
{
	snprintf(report->text.name, sizeof(report->text.name), "%s", sensor_record_path(record));
	act_on(supervisor, report);
}

static bool folder_lacks(const char *folder, const char *entry)
{
	_cleanup_close_ int dir = open(folder, O_PATH | O_CLOEXEC);
	_cleanup_close_ int fd =
		dir < 0 ? -EBADF
			: file_open_resolved(dir, entry, O_PATH, 0,
	                                     RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	return fd == -ENOENT || fd == -ENOTDIR;
}

/*
 * A mask refuses every name in it alike. Honest tools look for optional files in such folders, and
 * where the host watches, one that is not there kills nobody either.
 */
static bool is_absent(const struct supervisor *supervisor, size_t denied_index, const char *entry)
{
	const struct rootfs *rootfs = &supervisor->rootfs;
	size_t folders = 0, lacking = 0;

	if (!*entry || identity_enter(&supervisor->user) < 0)
		return false;
	for (size_t i = 0; i < rootfs->object_count; i++) {
		if (rootfs->objects[i].is_mask || rootfs->objects[i].denied_index != denied_index)
			continue;
		folders++;
		lacking += folder_lacks(rootfs->objects[i].source, entry);
	}
	identity_leave();
	return folders && lacking == folders;
}

static void judge_attempt(struct supervisor *supervisor, const struct sensor_record *record,
                          size_t object, const char *entry)
{
	size_t index = supervisor->rootfs.objects[object].denied_index;
	const struct denial *denial = &supervisor->files.denials[index];
	bool exec = record->type == SENSOR_EXEC_REFUSED;
	struct kernel_report report =
		report_of(record, exec ? EVENT_FILE_EXEC : EVENT_FILE_OPEN, denial->action,
	                  denial->program ? REASON_DENIED_PROGRAM : REASON_DENIED_FILE);

	/* To read a denied program is no attempt to run it. */
	if ((denial->program && !exec) || is_absent(supervisor, index, entry))
		report.event.action = ACTION_DENY;
	report.event.rule = object;
	act_on_path(supervisor, &report, record);
}

/* A later mask may cover the folder that holds an earlier one. The stricter rule decides. */
static void take_refusal(struct supervisor *supervisor, const struct sensor_record *record)
{
	const struct rootfs *rootfs = &supervisor->rootfs;
	const char *entry = NULL;
	size_t found = 0;

	for (size_t i = 0; i < rootfs->object_count; i++) {
		const struct rootfs_object *object = &rootfs->objects[i];
		const char *below = text_path_below(sensor_record_path(record), object->path);

		if (!object->is_mask || !below)
			continue;
		if (!entry ||
		    supervisor->files.denials[object->denied_index].action == ACTION_KILL) {
			entry = below;
			found = i;
		}
	}
	if (entry)
		judge_attempt(supervisor, record, found, entry);
}

/* The number is the guest's word. One that no refusal could have stands for no one rule. */
static struct file_mark mark_of_claim(const struct supervisor *supervisor,
                                      const struct kernel_event *claim)
{
	const struct rootfs *rootfs = &supervisor->rootfs;
	struct file_mark mark = {};

	if (claim->reason == REASON_UNLISTED_PROGRAM)
		return (struct file_mark){ .object = NO_RULE,
			                   .exec_action = supervisor->policy->exec_action,
			                   .reason = REASON_UNLISTED_PROGRAM };
	if (claim->rule < rootfs->object_count)
		mark = file_mark_of_object(&supervisor->files, rootfs, claim->rule);
	else if (claim->rule - rootfs->object_count < rootfs->target_count)
		mark = file_mark_of_target(&supervisor->files, rootfs,
		                           claim->rule - rootfs->object_count);
	return mark.reason ? mark
	                   : (struct file_mark){ .object = NO_RULE, .reason = REASON_DENIED_FILE };
}

/* The guest can make a refusal fatal, but cannot spare one that the policy makes so. */
static void take_file_refusal(struct supervisor *supervisor, const struct sensor_record *record)
{
	const struct kernel_event *claim = &record->call.event;
	struct file_mark mark = mark_of_claim(supervisor, claim);
	bool fatal = claim->action == ACTION_KILL ||
	             (claim->type == EVENT_FILE_OPEN && mark.open_action == ACTION_KILL) ||
	             (claim->type == EVENT_FILE_EXEC && mark.exec_action == ACTION_KILL);
	struct kernel_report report =
		report_of(record, claim->type, fatal ? ACTION_KILL : ACTION_DENY, mark.reason);

	report.event.rule = mark.object;
	act_on_path(supervisor, &report, record);
}

static void take_autoload(struct supervisor *supervisor, const struct sensor_record *record)
{
	struct kernel_report report = report_of(record, EVENT_MODULE, ACTION_DENY, REASON_AUTOLOAD);

	report.event.operation = MODULE_AUTOLOAD;
	act_on_path(supervisor, &report, record);
}

static void take_module_call(struct supervisor *supervisor, const struct sensor_record *record)
{
	struct kernel_report report =
		report_of(record, EVENT_MODULE, supervisor->policy->modules_action, REASON_MODULE);

	report.event.operation = record->detail;
	act_on(supervisor, &report);
}

static void take_loss(struct supervisor *supervisor, uint32_t count)
{
	ledger_add(&supervisor->slot.enforcer->state->ledger, count);
	supervisor_log_loss(supervisor, LOSS_SENSOR, count);
}

static void take_declined(struct supervisor *supervisor, const struct sensor_record *record)
{
	_cleanup_free_ char *why = text_escaped(sensor_record_path(record));
	_cleanup_free_ char *detail = xasprintf("the guest's sensor says: %s", why);

	if (supervisor->pod && supervisor_may_log_refusal(supervisor))
		supervisor_note(supervisor, "refuse", detail, "");
}

/* Takes one record, and returns its type. */
static int take_record(struct supervisor *supervisor, struct error *err)
{
	struct sensor_record record;
	int r = sensor_receive(&supervisor->sensor, &record, err);

	if (r < 0)
		return r;
	record.call.event.time_ns = clock_ns(CLOCK_MONOTONIC);
	record.call.event.seen_by_guest = true;
	if (record.type == SENSOR_EXEC)
		supervisor_log_exec(supervisor, &record.call);
	else if (record.type == SENSOR_OPEN_REFUSED || record.type == SENSOR_EXEC_REFUSED)
		take_refusal(supervisor, &record);
	else if (record.type == SENSOR_FILE_REFUSED)
		take_file_refusal(supervisor, &record);
	else if (record.type == SENSOR_AUTOLOAD)
		take_autoload(supervisor, &record);
	else if (record.type == SENSOR_DECLINED)
		take_declined(supervisor, &record);
	else if (record.type == SENSOR_MODULE_CALL)
		take_module_call(supervisor, &record);
	else if (record.type == SENSOR_CONNECT)
		attempts_take(supervisor, &record);
	else if (record.type == SENSOR_LOSS)
		take_loss(supervisor, record.detail);
	return (int)record.type;
}

bool supervisor_await_input(int fd, uint64_t deadline_ns)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	return now < deadline_ns && poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
	                                 (int)((deadline_ns - now) / NS_PER_MS)) != 0;
}

/* A sensor may fall silent only because its sandbox is ending, and the plugin soon says so. */
static int confirm_end(struct supervisor *supervisor, struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_MS * NS_PER_MS;
	const struct corpoclaw_plugin *plugin = supervisor->plugin;
	struct corpoclaw_message message;
	int status;

	enforcer_latch(supervisor->slot.enforcer, NULL);
	while (plugin->wait(supervisor->sandbox, &status, &message) == -EAGAIN)
		if (!supervisor_await_input(plugin->poll_fd(supervisor->sandbox), deadline))
			return error_set(err, EPIPE, "the sandbox went on without its sensor");
	return 0;
}

int supervisor_hear_sensor(struct supervisor *supervisor, struct error *err)
{
	int r = 0;

	for (int taken = 0; r >= 0 && taken < RECORDS_AT_ONCE; taken++) {
		r = take_record(supervisor, err);
		if (r >= 0 && supervisor_has_guest_sensor(supervisor))
			r = supervisor_note_life(supervisor, r, err);
		else if (r == SENSOR_END)
			return confirm_end(supervisor, err);
		if (supervisor->sensor.channel_fd < 0 ||
		    enforcer_violation(supervisor->slot.enforcer))
			break;
	}
	return r < 0 && r != -EAGAIN ? r : 0;
}

int supervisor_drain_sensor(struct supervisor *supervisor, struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_MS * NS_PER_MS;
	struct sensor *sensor = &supervisor->sensor;

	sensor_expect_end(sensor);
	while (sensor->channel_fd >= 0) {
		int r = supervisor_await_input(sensor->channel_fd, deadline)
		                ? take_record(supervisor, err)
		                : error_set(err, ETIMEDOUT, "the sandbox's sensor did not finish");

		if (r < 0 && r != -EAGAIN) {
			sensor_stop(sensor);
			return r;
		}
	}
	return 0;
}
