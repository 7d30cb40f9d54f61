/* SPDX-License-Identifier: Apache-2.0 */
/* A request that has become a WebSocket. */
#include "agent/broker/proxy/secrets.h"
#include "agent/broker/proxy/visitor.h"

bool visit_pass_frames(struct visit *visit)
{
	struct conduit *near = &visit->visitor->conduit, *far = &visit->trip.origin->conduit;
	size_t unread = near->in.size + far->in.size, queued = far->out.size;
	struct trip *trip = &visit->trip;
	const char *fault;

	if (conduit_has_room(far)) {
		fault = websocket_pass(&visit->frames_up, &visit->route->plan->honeytokens,
		                       &near->in, &far->out);
		if (visit->frames_up.sieve.caught)
			trip_refuse_honeytoken(trip, visit->frames_up.sieve.label);
		if (fault)
			refusal_deny(&trip->refusal, 400, "bad_framing", "%s", fault);
		if (trip_charge(trip, queued) && near->ended)
			conduit_shut(far);
	}
	if (conduit_has_room(near)) {
		fault = websocket_pass(&visit->frames_down, secrets_needles(), &far->in,
		                       &near->out);
		trip->redacted |= visit->frames_down.sieve.caught;
		if (fault)
			refusal_fail(&trip->refusal, 502, "bad_reply", "%s", fault);
		else if (far->ended)
			visit->stage = STAGE_OVER;
	}
	return near->in.size + far->in.size != unread;
}
