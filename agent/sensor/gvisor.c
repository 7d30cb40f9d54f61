/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sensor/gvisor.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/syscall.h>

#include "agent/sensor/route.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/reader.h"
#include "schemas/gvisor.pb-c.h"

#define WIRE_VERSION 1

/* Little-endian. `size` is the header's own, which may grow. */
struct wire_header {
	uint16_t size;
	uint16_t type;
	uint32_t dropped;
};

int gvisor_parse_handshake(const void *data, size_t size, struct buffer *answer)
{
	_cleanup_message_ Trace__Handshake *theirs =
		message_unpack(&trace__handshake__descriptor, data, size);
	Trace__Handshake ours = TRACE__HANDSHAKE__INIT;

	if (!theirs || theirs->version < WIRE_VERSION)
		return -EBADMSG;
	ours.version = WIRE_VERSION;
	message_pack(&ours.base, answer);
	return 0;
}

static uint32_t pid_of(const Trace__Context *context)
{
	return context ? context->pid : 0;
}

static struct sensor_record *begin(struct gvisor_parser *parser, enum sensor_record_type type,
                                   uint32_t detail, const Trace__Context *context)
{
	sensor_record_begin(&parser->record, type, detail);
	parser->record.call.event.process = lineage_describe(&parser->lineage, pid_of(context));
	return &parser->record;
}

static void on_clone(struct gvisor_parser *parser, const void *message)
{
	const Trace__Clone *made = message;

	if (made->child_pid != pid_of(made->context))
		lineage_fork(&parser->lineage, pid_of(made->context), made->child_pid,
		             made->flags & CLONE_PARENT);
}

static void on_exit_notice(struct gvisor_parser *parser, const void *message)
{
	lineage_exit(&parser->lineage, pid_of(((const Trace__Exit *)message)->context));
}

static void on_exec(struct gvisor_parser *parser, const void *message)
{
	const Trace__Exec *exec = message;
	ProtobufCBinaryData command = exec->n_argv ? exec->argv[0] : exec->path;
	struct sensor_record *record;

	lineage_rename(&parser->lineage, pid_of(exec->context), (char *)command.data, command.len);
	record = begin(parser, SENSOR_EXEC, 0, exec->context);
	lineage_add_ancestors(&parser->lineage, record);
	sensor_record_set_path(record, exec->path.data, exec->path.len);
	for (size_t i = 0; i < exec->n_argv; i++)
		sensor_record_add_argument(record, exec->argv[i].data, exec->argv[i].len);
	parser->emit(parser->context, record);
	parser->execs_accounted++;
}

/*
 * The sink drops a message that holds anything but UTF-8, and does not count it. The call's raw
 * return holds no text, so it shows that an exec went untold.
 */
static void account_for_exec(struct gvisor_parser *parser)
{
	if (parser->execs_accounted)
		parser->execs_accounted--;
	else
		parser->emit(parser->context, begin(parser, SENSOR_LOSS, 1, NULL));
}

static void on_raw_call(struct gvisor_parser *parser, const void *message)
{
	static const uint64_t module_calls[] = {
		[MODULE_INIT] = SYS_init_module,
		[MODULE_FINIT] = SYS_finit_module,
		[MODULE_DELETE] = SYS_delete_module,
	};
	const Trace__RawCall *call = message;

	if ((call->number == SYS_execve || call->number == SYS_execveat) && call->result &&
	    !call->result->error)
		account_for_exec(parser);
	for (size_t i = 0; i < ARRAY_SIZE(module_calls); i++)
		if (call->number == module_calls[i])
			parser->emit(parser->context,
			             begin(parser, SENSOR_MODULE_CALL, i, call->context));
}

/* These are how a mask answers. Any other call touched none, and costs no lookup. */
static bool was_refused(const Trace__Result *result)
{
	return result && (result->error == EACCES || result->error == EROFS);
}

static char *text_of(ProtobufCBinaryData bytes)
{
	return xstrndup((char *)bytes.data ?: "", MIN(bytes.len, PATH_MAX));
}

static void note_handle(struct gvisor_parser *parser, const Trace__Context *context, int fd,
                        ProtobufCBinaryData path)
{
	_cleanup_free_ char *text = text_of(path);

	handles_note(&parser->handles, &parser->lineage, pid_of(context), fd, text);
}

static void note_folder(struct gvisor_parser *parser, const Trace__Context *context)
{
	if (context)
		note_handle(parser, context, AT_FDCWD, context->cwd);
}

/* Not absolute if, in place of the folder's path, there is an error's text. */
static char *whole_path(const Trace__Context *context, ProtobufCBinaryData fd_path,
                        ProtobufCBinaryData path)
{
	_cleanup_free_ char *folder = text_of(fd_path.len || !context ? fd_path : context->cwd);
	_cleanup_free_ char *name = text_of(path);

	return *name == '/' || !*folder ? TAKE_PTR(name) : xasprintf("%s/%s", folder, name);
}

static void report_refusal(struct gvisor_parser *parser, enum sensor_record_type type,
                           const Trace__Context *context, const char *path)
{
	const struct route_viewer viewer = { parser->root, pid_of(context), &parser->lineage,
		                             &parser->handles };
	_cleanup_buffer_ struct buffer real = {};
	struct sensor_record *record;

	if (*path != '/')
		return;
	route_follow(&viewer, path, &real);
	record = begin(parser, type, 0, context);
	sensor_record_set_path(record, real.data, real.size);
	parser->emit(parser->context, record);
}

static void on_open_call(struct gvisor_parser *parser, const void *message)
{
	const Trace__OpenCall *call = message;
	_cleanup_free_ char *path = whole_path(call->context, call->fd_path, call->path);

	note_folder(parser, call->context);
	if (call->result && !call->result->error)
		note_handle(parser, call->context, (int)call->result->value, message_bytes(path));
	/* O_PATH is a lookup, as stat() is. */
	if (was_refused(call->result) && !(call->flags & O_PATH))
		report_refusal(parser, SENSOR_OPEN_REFUSED, call->context, path);
}

static void on_exec_call(struct gvisor_parser *parser, const void *message)
{
	const Trace__ExecCall *call = message;
	_cleanup_free_ char *path = whole_path(call->context, call->fd_path, call->path);

	note_folder(parser, call->context);
	if (was_refused(call->result))
		report_refusal(parser, SENSOR_EXEC_REFUSED, call->context, path);
}

static void on_chdir_call(struct gvisor_parser *parser, const void *message)
{
	note_folder(parser, ((const Trace__ChdirCall *)message)->context);
}

static void on_dup_call(struct gvisor_parser *parser, const void *message)
{
	const Trace__DupCall *call = message;

	if (call->result && !call->result->error)
		note_handle(parser, call->context, (int)call->result->value, call->fd_path);
}

/* False for any family but IP's. */
static bool parse_peer(ProtobufCBinaryData raw, struct sensor_peer *out)
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} peer = {};

	if (raw.len < sizeof(peer.v4))
		return false;
	memcpy(&peer, raw.data, MIN(raw.len, sizeof(peer)));
	out->port = ntohs(peer.v4.sin_port);
	if (peer.v4.sin_family == AF_INET)
		out->address = address_from_ipv4(peer.v4.sin_addr.s_addr);
	else
		memcpy(&out->address, &peer.v6.sin6_addr, sizeof(out->address));
	return peer.v4.sin_family == AF_INET || peer.v4.sin_family == AF_INET6;
}

static void on_connect_call(struct gvisor_parser *parser, const void *message)
{
	const Trace__ConnectCall *call = message;
	struct sensor_record *record = begin(parser, SENSOR_CONNECT, 0, call->context);

	if (parse_peer(call->address, &record->peer))
		parser->emit(parser->context, record);
}

static const struct {
	const ProtobufCMessageDescriptor *descriptor;
	void (*handle)(struct gvisor_parser *parser, const void *message);
} handlers[] = {
	[TRACE__TYPE__TYPE_CLONE] = { &trace__clone__descriptor, on_clone },
	[TRACE__TYPE__TYPE_EXEC] = { &trace__exec__descriptor, on_exec },
	[TRACE__TYPE__TYPE_EXIT] = { &trace__exit__descriptor, on_exit_notice },
	[TRACE__TYPE__TYPE_RAW_CALL] = { &trace__raw_call__descriptor, on_raw_call },
	[TRACE__TYPE__TYPE_OPEN_CALL] = { &trace__open_call__descriptor, on_open_call },
	[TRACE__TYPE__TYPE_EXEC_CALL] = { &trace__exec_call__descriptor, on_exec_call },
	[TRACE__TYPE__TYPE_CHDIR_CALL] = { &trace__chdir_call__descriptor, on_chdir_call },
	[TRACE__TYPE__TYPE_DUP_CALL] = { &trace__dup_call__descriptor, on_dup_call },
	[TRACE__TYPE__TYPE_CONNECT_CALL] = { &trace__connect_call__descriptor, on_connect_call },
};

/* The count wraps, and two threads' messages may arrive out of order. */
static void note_drops(struct gvisor_parser *parser, uint32_t dropped)
{
	uint32_t more = dropped - parser->dropped;

	if (!more || more > INT32_MAX)
		return;
	parser->dropped = dropped;
	parser->execs_accounted += more;
	parser->emit(parser->context, begin(parser, SENSOR_LOSS, more, NULL));
}

int gvisor_parse_message(struct gvisor_parser *parser, const void *data, size_t size)
{
	_cleanup_message_ ProtobufCMessage *message = NULL;
	struct reader reader = reader_of(data, size);
	struct wire_header header;
	uint16_t type;

	if (size < sizeof(header))
		return -EBADMSG;
	memcpy(&header, data, sizeof(header));
	if (le16toh(header.size) < sizeof(header) || !reader_bytes(&reader, le16toh(header.size)))
		return -EBADMSG;
	note_drops(parser, le32toh(header.dropped));

	type = le16toh(header.type);
	if (type >= ARRAY_SIZE(handlers) || !handlers[type].handle)
		return 0;
	message = message_unpack(handlers[type].descriptor, reader.next, reader.left);
	if (!message)
		return -EBADMSG;
	handlers[type].handle(parser, message);
	return 0;
}
