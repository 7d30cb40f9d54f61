/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/attempts.h"

#include "agent/sandbox/supervisor.h"
#include "schemas/address_text.h"

#define DNS_PORT 53

/* Its loopback, and its resolver, whose work `dns` events tell. */
static bool stays_at_home(const struct supervisor *supervisor, const struct sensor_peer *peer)
{
	struct address resolver = address_of_slot4(supervisor->slot.link.slot, SANDBOX_END_HOST);

	if (address_is_ipv4(&peer->address) ? peer->address.bytes[12] == IN_LOOPBACKNET
	                                    : IN6_IS_ADDR_LOOPBACK(&peer->address))
		return true;
	return peer->port == DNS_PORT && address_equal(&peer->address, &resolver);
}

static void log_attempt(struct supervisor *supervisor, const struct attempt *attempt)
{
	struct address_text address = address_format(&attempt->peer.address);
	Corpoclaw__Process process = process_message(&attempt->process);
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Decision none = CORPOCLAW__DECISION__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);

	connection.decision = &none;
	connection.state = "attempt";
	connection.address = address.text;
	connection.port = attempt->peer.port;
	connection.name =
		(char *)(lookups_name_of(&supervisor->lookups, &attempt->peer.address) ?: "");
	connection.process = &process;
	event.observer = CORPOCLAW__OBSERVER__OBSERVER_GUEST;
	event.type_case = CORPOCLAW__EVENT__TYPE_CONNECTION;
	event.connection = &connection;
	supervisor_log(supervisor, &event);
}

void attempts_take(struct supervisor *supervisor, const struct sensor_record *record)
{
	struct attempts *attempts = &supervisor->attempts;
	const struct attempt attempt = { record->call.event.process, record->peer, false };

	if (stays_at_home(supervisor, &attempt.peer))
		return;
	attempts->kept[attempts->count++ % ATTEMPTS_KEPT] = attempt;
	if (supervisor_may_log_refusal(supervisor))
		log_attempt(supervisor, &attempt);
}

void attempts_take_hosts(struct supervisor *supervisor, const struct connect_report *report)
{
	const struct attempt attempt = { report->event.process,
		                         { report->remote, report->remote_port },
		                         true };
	struct attempts *attempts = &supervisor->attempts;

	if (supervisor_sees_calls(supervisor) && !stays_at_home(supervisor, &attempt.peer))
		attempts->kept[attempts->count++ % ATTEMPTS_KEPT] = attempt;
}

const struct process_info *attempts_blame(const struct attempts *attempts,
                                          const struct flow_key *flow)
{
	const struct process_info *found = NULL;

	for (size_t i = 0; i < MIN(attempts->count, ATTEMPTS_KEPT); i++) {
		const struct attempt *attempt = &attempts->kept[i];

		if (attempt->peer.port != flow->remote_port ||
		    (attempt->is_tcp && flow->protocol != IPPROTO_TCP) ||
		    !address_equal(&attempt->peer.address, &flow->remote))
			continue;
		if (found && found->pid != attempt->process.pid)
			return NULL;
		found = &attempt->process;
	}
	return found;
}
