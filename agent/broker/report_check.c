/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/report_check.h"

#include <string.h>

#include "base/text.h"

static void tame_string(char **string)
{
	struct buffer clean = {};

	if (!**string)
		return;
	(*string)[strnlen(*string, BROKER_FIELD_MAX)] = '\0';
	text_escape_message(&clean, *string);
	for (char *at = clean.data; (at = strchr(at, '\n'));)
		*at = ' ';
	free(*string);
	*string = buffer_take(&clean);
}

/* NOLINTNEXTLINE(misc-no-recursion): these events nest once */
static bool tame_fields(ProtobufCMessage *message)
{
	bool sound = !message->n_unknown_fields;

	for (unsigned int i = 0; sound && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		void *member = (char *)message + field->offset;

		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			sound = !*(size_t *)((char *)message + field->quantifier_offset);
		else if (field->type == PROTOBUF_C_TYPE_STRING)
			tame_string(member);
		else if (field->type == PROTOBUF_C_TYPE_BYTES)
			((ProtobufCBinaryData *)member)->len =
				MIN(((ProtobufCBinaryData *)member)->len, BROKER_FIELD_MAX);
		else if (field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)member)
			sound = tame_fields(*(ProtobufCMessage **)member);
	}
	return sound;
}

/* A broker allows and denies. Only the supervisor kills. */
static bool is_verdict(const Corpoclaw__Decision *decision)
{
	return decision && (decision->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW ||
	                    decision->verdict == CORPOCLAW__VERDICT__VERDICT_DENY);
}

static bool is_waiting(const Corpoclaw__ToolCall *call)
{
	return !strcmp(call->state, "pending_approval") &&
	       (!call->decision || !call->decision->verdict);
}

static bool is_askable(const char *kind)
{
	return !strcmp(kind, "request") || !strcmp(kind, "push") || !strcmp(kind, "tool") ||
	       !strcmp(kind, "labels");
}

static bool is_custody(const Corpoclaw__CredentialUse *use)
{
	return !strcmp(use->kind, "secret") && !use->decision && !*use->actor &&
	       (!strcmp(use->action, "load") || !strcmp(use->action, "refresh") ||
	        !strcmp(use->action, "fail") || !strcmp(use->action, "revoke"));
}

static bool is_text(ProtobufCBinaryData bytes)
{
	return !bytes.len || !memchr(bytes.data, '\0', bytes.len);
}

bool broker_report_tame(Broker__Report *report)
{
	switch (report->type_case) {
	case BROKER__REPORT__TYPE_REQUEST:
		return is_verdict(report->request->decision) && tame_fields(&report->request->base);
	case BROKER__REPORT__TYPE_TOOL:
		return (is_verdict(report->tool->decision) || is_waiting(report->tool)) &&
		       tame_fields(&report->tool->base);
	case BROKER__REPORT__TYPE_CREDENTIAL:
		/* It issues and revokes nothing, and speaks for no person. */
		return is_verdict(report->credential->decision) &&
		       !strcmp(report->credential->action, "sign") && !*report->credential->actor &&
		       tame_fields(&report->credential->base);
	case BROKER__REPORT__TYPE_QUESTION:
		/* A NUL would hide the rest from the person who is asked. */
		return is_askable(report->question->kind) && is_text(report->question->subject) &&
		       is_text(report->question->detail);
	case BROKER__REPORT__TYPE_READY:
		return is_text(report->ready->authority) &&
		       report->ready->authority.len <= BROKER_FIELD_MAX;
	case BROKER__REPORT__TYPE_CUSTODY:
		return is_custody(report->custody) && tame_fields(&report->custody->base);
	case BROKER__REPORT__TYPE_REPLY:
		tame_string(&report->reply->failure);
		return true;
	case BROKER__REPORT__TYPE_LOST:
		tame_string(&report->lost);
		return true;
	case BROKER__REPORT__TYPE_DIAL:
	case BROKER__REPORT__TYPE_LEFT:
		return false;
	default:
		return report->type_case != BROKER__REPORT__TYPE__NOT_SET;
	}
}
