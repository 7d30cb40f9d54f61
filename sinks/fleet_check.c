/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/fleet_check.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/identity.h"
#include "base/json_text.h"
#include "base/message.h"
#include "evidence/kafka_topic.h"
#include "schemas/fleet.pb-c.h"
#include "sinks/confine.h"
#include "sinks/fleet.h"
#include "sinks/kafka_reader.h"

#define REQUEST_MAX (256U << 20)
/* librdkafka unpacks a compressed batch whole, whatever that comes to. */
#define MEMORY_MAX (UINT64_C(4) << 30)

static int check_fleet(const Corpoclaw__FleetCheck *check, json_t **report, struct error *err)
{
	const struct fleet_rules rules = { .pattern = check->source->topic,
		                           .tenant = check->one_tenant ? check->tenant : NULL,
		                           .now_ns = clock_ns(CLOCK_REALTIME),
		                           .max_silence_ns = check->max_silence_ns,
		                           .late_start = check->late_start };
	_cleanup_(trust_free) struct trust roster = {};
	_cleanup_(fleet_freep) struct fleet *fleet = NULL;
	int r = kafka_topic_check(rules.pattern, err);

	r = r ?: trust_add_text(&roster, "the roster", check->roster, strlen(check->roster), err);
	if (r < 0)
		return r;
	fleet = fleet_new(&rules, &roster);
	r = kafka_read_topics(check->source, &rules, fleet, err);
	if (!r)
		*report = fleet_report(fleet);
	return r;
}

static int serve(json_t **report, struct error *err)
{
	_cleanup_buffer_ struct buffer request = {};
	Corpoclaw__FleetCheck *check = NULL;
	int r;

	/* It fails where the limit is lower already. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_MAX, MEMORY_MAX });
	r = sink_confine(geteuid() ?: NOBODY);
	if (r < 0)
		return error_errno(err, r, "cannot confine the process that reads the topics");
	if (fd_read_all(FLEET_CHECK_FD, REQUEST_MAX, &request) == 0)
		check = message_unpack(&corpoclaw__fleet_check__descriptor, request.data,
		                       request.size);
	if (!check)
		return error_set(err, EBADMSG, "the request is malformed");
	r = check->source ? check_fleet(check, report, err)
	                  : error_set(err, EBADMSG, "the request names no broker");
	corpoclaw__fleet_check__free_unpacked(check, NULL);
	return r;
}

int fleet_check_main(void)
{
	json_auto_t *report = NULL;
	_cleanup_free_ char *text = NULL;
	struct error err;

	if (serve(&report, &err) < 0)
		report = json_pack("{so}", "error", json_escaped(err.message));
	text = json_dumps(report, JSON_COMPACT);
	return text && fd_write_all(FLEET_CHECK_FD, text, strlen(text)) == 0 ? EXIT_SUCCESS
	                                                                     : EXIT_FAILURE;
}
