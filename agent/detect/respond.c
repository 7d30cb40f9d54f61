/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/respond.h"

#include "agent/api/channel.h"
#include "agent/sandbox/supervisor.h"
#include "base/clock.h"

/* Also after the command has ended: the latch is what stops the write-back. */
static void kill_for(struct supervisor *supervisor, const Corpoclaw__Detection *detection)
{
	struct kernel_report cause = { .event = { .time_ns = clock_ns(CLOCK_MONOTONIC),
		                                  .type = EVENT_DETECTION,
		                                  .action = ACTION_KILL,
		                                  .reason = REASON_DETECTION } };

	if (enforcer_violation(supervisor->slot.enforcer))
		return;
	supervisor->responses.fatal = message_copy(&detection->base);
	enforcer_blame(supervisor->slot.enforcer, &cause);
	supervisor_end(supervisor, ENDING_VIOLATION);
}

void detect_respond(struct supervisor *supervisor, enum response response,
                    Corpoclaw__Detection *detection)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	if (response != RESPONSE_ALERT) {
		response = RESPONSE_KILL;
		kill_for(supervisor, detection);
	}
	detection->response = (char *)response_name(response);
	event.type_case = CORPOCLAW__EVENT__TYPE_DETECTION;
	event.detection = detection;
	supervisor_log(supervisor, &event);
	if (response != RESPONSE_KILL)
		supervisor_notice(supervisor, "%s: %.*s", detection->detector,
		                  (int)detection->explanation.len, detection->explanation.data);
}
