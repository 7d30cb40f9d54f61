/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/decision.h"

static const Corpoclaw__Decision *find(const Corpoclaw__Event *event)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_DNS:
		return event->dns->decision;
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		return event->connection->decision;
	case CORPOCLAW__EVENT__TYPE_FILE:
		return event->file->decision;
	case CORPOCLAW__EVENT__TYPE_MODULE:
		return event->module->decision;
	case CORPOCLAW__EVENT__TYPE_KILL:
		return event->kill->decision;
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return event->request->decision;
	case CORPOCLAW__EVENT__TYPE_TOOL:
		return event->tool->decision;
	case CORPOCLAW__EVENT__TYPE_CREDENTIAL:
		return event->credential->decision;
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
		return event->attestation->decision;
	default:
		return NULL;
	}
}

const Corpoclaw__Decision *event_decision(const Corpoclaw__Event *event)
{
	static const Corpoclaw__Decision none = CORPOCLAW__DECISION__INIT;

	return find(event) ?: &none;
}
