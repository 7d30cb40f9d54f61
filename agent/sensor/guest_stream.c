/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sensor/guest_stream.h"

#include <string.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/reader.h"
#include "schemas/guest_sensor.pb-c.h"

#define EXEC_COST_NS (NS_PER_SECOND / GUEST_EXECS_PER_SECOND)

static struct process_info process_of(const Guest__Process *message)
{
	struct process_info process = {};

	if (!message)
		return process;
	process.pid = message->pid;
	process.parent_pid = message->parent_pid;
	if (message->name.len)
		memcpy(process.name, message->name.data,
		       MIN(message->name.len, sizeof(process.name) - 1));
	return process;
}

static struct sensor_record *begin(struct guest_parser *parser, enum sensor_record_type type,
                                   uint32_t detail, const Guest__Process *process)
{
	sensor_record_begin(&parser->record, type, detail);
	parser->record.call.event.process = process_of(process);
	return &parser->record;
}

static void emit_bare(struct guest_parser *parser, enum sensor_record_type type, uint32_t detail)
{
	parser->emit(parser->context, begin(parser, type, detail, NULL));
}

static void add_losses(struct guest_parser *parser, uint64_t count)
{
	parser->lost += MIN(count, UINT32_MAX - parser->lost);
}

static void emit_losses(struct guest_parser *parser)
{
	if (parser->lost)
		emit_bare(parser, SENSOR_LOSS, parser->lost);
	parser->lost = 0;
}

static bool may_log_exec(struct guest_parser *parser, uint64_t now_ns)
{
	uint64_t paid_until = MAX(parser->execs_paid_until_ns, now_ns) + EXEC_COST_NS;

	if (paid_until - now_ns > GUEST_EXECS_AT_ONCE * EXEC_COST_NS)
		return false;
	parser->execs_paid_until_ns = paid_until;
	return true;
}

static void take_exec(struct guest_parser *parser, const Guest__Exec *exec)
{
	struct sensor_record *record = begin(parser, SENSOR_EXEC, 0, exec->process);

	for (size_t i = 0; i < exec->n_lineage; i++) {
		struct process_info ancestor = process_of(exec->lineage[i]);

		sensor_record_add_ancestor(record, &ancestor);
	}
	sensor_record_set_path(record, exec->path.data, exec->path.len);
	for (size_t at = 0, length; at < exec->arguments.len; at += length + 1) {
		length = strnlen((char *)exec->arguments.data + at, exec->arguments.len - at);
		sensor_record_add_argument(record, exec->arguments.data + at, length);
	}
	record->call.arguments_cut |= exec->arguments_cut;
	parser->emit(parser->context, record);
}

static void take_refusal(struct guest_parser *parser, const Guest__Refusal *refusal)
{
	static const uint8_t types[] = {
		[GUEST__ACCESS__ACCESS_OPEN] = EVENT_FILE_OPEN,
		[GUEST__ACCESS__ACCESS_EXEC] = EVENT_FILE_EXEC,
		[GUEST__ACCESS__ACCESS_LOAD] = EVENT_FILE_LOAD,
		[GUEST__ACCESS__ACCESS_CHANGE] = EVENT_FILE_CHANGE,
	};
	struct sensor_record *record = begin(parser, SENSOR_FILE_REFUSED, 0, refusal->process);
	struct kernel_event *event = &record->call.event;
	uint32_t access = refusal->access;

	event->type = access < ARRAY_SIZE(types) ? types[access] : EVENT_FILE_CHANGE;
	event->action = refusal->killed ? ACTION_KILL : ACTION_DENY;
	event->reason = refusal->unlisted ? REASON_UNLISTED_PROGRAM : REASON_NONE;
	event->rule = refusal->rule;
	sensor_record_set_path(record, refusal->path.data, refusal->path.len);
	parser->emit(parser->context, record);
}

static void take_module(struct guest_parser *parser, const Guest__Module *module)
{
	struct sensor_record *record =
		begin(parser, SENSOR_MODULE_CALL, MODULE_INIT, module->process);

	if (module->call == GUEST__CALL__CALL_FINIT)
		record->detail = MODULE_FINIT;
	if (module->call == GUEST__CALL__CALL_DELETE)
		record->detail = MODULE_DELETE;
	if (module->call == GUEST__CALL__CALL_AUTOLOAD) {
		record->type = SENSOR_AUTOLOAD;
		sensor_record_set_path(record, module->name.data, module->name.len);
	}
	parser->emit(parser->context, record);
}

static void take_declined(struct guest_parser *parser, ProtobufCBinaryData why)
{
	struct sensor_record *record = begin(parser, SENSOR_DECLINED, 0, NULL);

	sensor_record_set_path(record, why.data, why.len);
	parser->emit(parser->context, record);
}

static void take_body(struct guest_parser *parser, const Guest__Record *record, uint64_t now_ns)
{
	if (record->type_case == GUEST__RECORD__TYPE_LOST)
		add_losses(parser, record->lost);
	else if (record->type_case == GUEST__RECORD__TYPE_REFUSAL)
		take_refusal(parser, record->refusal);
	else if (record->type_case == GUEST__RECORD__TYPE_DECLINED)
		take_declined(parser, record->declined);
	else if (record->type_case == GUEST__RECORD__TYPE_MODULE)
		take_module(parser, record->module);
	else if (record->type_case == GUEST__RECORD__TYPE_EXEC && may_log_exec(parser, now_ns))
		take_exec(parser, record->exec);
	else if (record->type_case == GUEST__RECORD__TYPE_EXEC)
		add_losses(parser, 1);
}

/* False for what no sensor would send at this point. */
static bool take_record(struct guest_parser *parser, const uint8_t *data, size_t size,
                        uint64_t now_ns)
{
	_cleanup_message_ Guest__Record *record =
		message_unpack(&guest__record__descriptor, data, size);
	bool hello = record && record->type_case == GUEST__RECORD__TYPE_HELLO;

	if (!record || parser->ended || hello == parser->greeted ||
	    (hello && record->hello != GUEST__VERSION__VERSION_CURRENT))
		return false;
	parser->greeted = true;
	parser->ended = record->type_case == GUEST__RECORD__TYPE_END;
	take_body(parser, record, now_ns);
	if (parser->ended || now_ns >= parser->next_report_ns) {
		parser->next_report_ns = now_ns + GUEST_REPORT_MS * NS_PER_MS;
		emit_losses(parser);
		emit_bare(parser, parser->ended ? SENSOR_FAREWELL : SENSOR_HEARTBEAT, 0);
	}
	return true;
}

void guest_stream_take(struct guest_parser *parser, const void *data, size_t size, uint64_t now_ns)
{
	struct buffer *pending = &parser->pending;
	size_t taken = 0;

	if (parser->garbled)
		return;
	buffer_append(pending, data, size);
	while (!parser->garbled) {
		struct reader rest = reader_of(pending->data + taken, pending->size - taken);
		size_t length = reader_number(&rest, sizeof(uint32_t));
		const uint8_t *record = reader_bytes(&rest, length);

		if (length <= GUEST_RECORD_MAX && !record)
			return buffer_drop_front(pending, taken);
		parser->garbled =
			length > GUEST_RECORD_MAX || !take_record(parser, record, length, now_ns);
		taken = pending->size - rest.left;
	}
	emit_losses(parser);
	emit_bare(parser, SENSOR_GARBLED, 0);
}

void guest_stream_finish(struct guest_parser *parser)
{
	emit_losses(parser);
}

void guest_stream_free(struct guest_parser *parser)
{
	buffer_free(&parser->pending);
}
