/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/notes.h"

#include "agent/redact/redact.h"
#include "base/clock.h"
#include "base/message.h"

static Corpoclaw__Event event_now(Corpoclaw__Event__TypeCase type)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	event.time_ns = clock_ns(CLOCK_REALTIME);
	event.type_case = type;
	return event;
}

/* An error may quote what a caller sent. */
static int append_redacted(struct log *log, const Corpoclaw__Event *event, struct error *err)
{
	_cleanup_message_ Corpoclaw__Event *redacted =
		redact_message(&(struct redactor){}, &event->base);

	return log_append(log, redacted ?: event, err);
}

int log_note(struct log *log, const char *action, const char *detail, const char *actor,
             struct error *err)
{
	Corpoclaw__Event event = event_now(CORPOCLAW__EVENT__TYPE_AGENT);

	event.agent = AGENT_NOTE(.action = (char *)action, .detail = (char *)detail,
	                         .actor = (char *)actor);
	return append_redacted(log, &event, err);
}

int log_admin_action(struct log *log, const Corpoclaw__AdminAction *action, struct error *err)
{
	Corpoclaw__Event event = event_now(CORPOCLAW__EVENT__TYPE_ADMIN);

	event.admin = (Corpoclaw__AdminAction *)action;
	return append_redacted(log, &event, err);
}

int log_checkpoint(struct log *log, const char *note, uint64_t time_ns, struct error *err)
{
	Corpoclaw__Event event = event_now(CORPOCLAW__EVENT__TYPE_CHECKPOINT);
	Corpoclaw__Checkpoint checkpoint = CORPOCLAW__CHECKPOINT__INIT;

	checkpoint.note = (char *)note;
	event.time_ns = time_ns;
	event.checkpoint = &checkpoint;
	return log_append(log, &event, err);
}

int log_attestation(struct log *log, const Corpoclaw__Attestation *attestation, const char *tenant,
                    struct error *err)
{
	Corpoclaw__Event event = event_now(CORPOCLAW__EVENT__TYPE_ATTESTATION);

	event.tenant = (char *)tenant;
	event.attestation = (Corpoclaw__Attestation *)attestation;
	return log_append(log, &event, err);
}
