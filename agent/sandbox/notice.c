/* SPDX-License-Identifier: Apache-2.0 */
/* Telling the user while their command runs. */
#include <stdarg.h>

#include "agent/api/replies.h"
#include "agent/attach/attachment.h"
#include "agent/audit/notes.h"
#include "agent/sandbox/supervisor.h"
#include "base/text.h"

#define NOTICES_MAX 32
#define ANSWER_PATIENCE_MS 1000

void supervisor_reply(struct supervisor *supervisor, const Corpoclaw__Reply *reply)
{
	if (supervisor->client.fd >= 0)
		channel_send(&supervisor->client, &reply->base);
}

static Corpoclaw__Reply reply_of(Corpoclaw__Notice *notice)
{
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	reply.type_case = CORPOCLAW__REPLY__TYPE_NOTICE;
	reply.notice = notice;
	return reply;
}

void supervisor_tell(struct supervisor *supervisor, const char *text, bool final)
{
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	const Corpoclaw__Reply reply = reply_of(&notice);

	notice.text = (char *)text;
	notice.final = final;
	supervisor_reply(supervisor, &reply);
	attachment_tell(&reply);
}

void supervisor_tell_step(struct supervisor *supervisor, const char *title)
{
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	const Corpoclaw__Reply reply = reply_of(&notice);

	notice.text = (char *)title;
	notice.step = true;
	if (supervisor->request->tell_steps)
		supervisor_reply(supervisor, &reply);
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
	Corpoclaw__Event event = record_event(&supervisor->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_AGENT;
	event.agent = AGENT_NOTE(.action = (char *)action, .detail = (char *)detail,
	                         .actor = (char *)actor);
	supervisor_log(supervisor, &event);
}

struct channel supervisor_take_caller(struct supervisor *supervisor)
{
	return (struct channel){ .fd = channel_take_fd(&supervisor->agent, 0) };
}

void caller_dismiss(struct channel *caller)
{
	channel_flush(caller, ANSWER_PATIENCE_MS);
	channel_close(caller);
}

void supervisor_refuse(struct supervisor *supervisor, struct channel *caller, const char *actor,
                       const struct error *err)
{
	_cleanup_buffer_ struct buffer message = {};

	text_escape_message(&message, err->message);
	if (supervisor->spool) {
		supervisor_note(supervisor, "refuse", message.data, actor);
		supervisor_flush_log(supervisor, NULL);
		supervisor_await_log(supervisor);
	}
	channel_send(caller, &REPLY_FAILURE(message.data)->base);
}
