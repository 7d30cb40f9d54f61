/* SPDX-License-Identifier: Apache-2.0 */
/* Telling the user while their command runs. */
#include <stdarg.h>

#include "agent/attach/attachment.h"
#include "agent/sandbox/supervisor.h"
#include "base/text.h"

#define NOTICES_MAX 32

void supervisor_reply(struct supervisor *supervisor, const Corpoclaw__Reply *reply)
{
	if (supervisor->client.fd >= 0)
		channel_send(&supervisor->client, &reply->base);
}

void supervisor_tell(struct supervisor *supervisor, const char *text, bool final)
{
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	notice.text = (char *)text;
	notice.final = final;
	reply.type_case = CORPOCLAW__REPLY__TYPE_NOTICE;
	reply.notice = &notice;
	supervisor_reply(supervisor, &reply);
	attachment_tell(&reply);
}

bool supervisor_has_said_enough(const struct supervisor *supervisor)
{
	return supervisor->notices.count > NOTICES_MAX;
}

void supervisor_notice(struct supervisor *supervisor, const char *format, ...)
{
	_cleanup_buffer_ struct buffer text = {};
	char raw[4096];
	va_list arguments;

	if (supervisor_has_said_enough(supervisor))
		return;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	text_escape_message(&text, raw);
	for (size_t i = 0; i < supervisor->notices.count; i++)
		if (!strcmp(supervisor->notices.items[i], text.data))
			return;

	if (supervisor->notices.count == NOTICES_MAX) {
		buffer_truncate(&text, 0);
		buffer_printf(&text, "there is more in `corpoclaw events --sandbox %s`",
		              supervisor->info.sandbox);
	}
	supervisor_tell(supervisor, text.data, false);
	strings_add(&supervisor->notices, buffer_take(&text));
}

void supervisor_note(struct supervisor *supervisor, const char *action, const char *detail,
                     const char *actor)
{
	Corpoclaw__AgentNote note = CORPOCLAW__AGENT_NOTE__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);

	note.action = (char *)action;
	note.detail = (char *)detail;
	note.actor = (char *)actor;
	event.type_case = CORPOCLAW__EVENT__TYPE_AGENT;
	event.agent = &note;
	supervisor_log(supervisor, &event);
}

void supervisor_refuse(struct supervisor *supervisor, struct channel *caller, const char *actor,
                       const struct error *err)
{
	Corpoclaw__Failure failure = CORPOCLAW__FAILURE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	_cleanup_buffer_ struct buffer message = {};

	text_escape_message(&message, err->message);
	if (supervisor->spool) {
		supervisor_note(supervisor, "refuse", message.data, actor);
		supervisor_flush_log(supervisor, NULL);
		supervisor_await_log(supervisor);
	}
	failure.message = message.data;
	reply.type_case = CORPOCLAW__REPLY__TYPE_FAILURE;
	reply.failure = &failure;
	channel_send(caller, &reply.base);
}
