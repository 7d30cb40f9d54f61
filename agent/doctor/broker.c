/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/broker.h"

#include "agent/broker/envelope.h"
#include "agent/broker/report_check.h"
#include "agent/daemon/config.h"
#include "agent/doctor/doctor.h"
#include "agent/paths/paths.h"
#include "agent/rootfs/rootfs.h"
#include "agent/token/token.h"
#include "base/alloc.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "evidence/event_time.h"

#define READY_PATIENCE_MS 30000

/* It answers a plan only once it has given up its rights and made its authority. */
static int try_program(struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_(pidfd_end) int pidfd =
		broker_spawn(paths_lib_dir(), BROKER_PROGRAM, NULL, &channel, err);
	_cleanup_message_ Broker__Report *report = NULL;
	Broker__Route route = BROKER__ROUTE__INIT, *routes[] = { &route };
	Broker__Plan plan = BROKER__PLAN__INIT;
	uint8_t key[TOKEN_KEY_SIZE] = {};
	int r;

	if (pidfd < 0)
		return pidfd;
	route.name = "doctor.invalid";
	plan.routes = routes;
	plan.n_routes = ARRAY_SIZE(routes);
	plan.token_key = (ProtobufCBinaryData){ sizeof(key), key };
	r = channel_send(&channel, &BROKER_ORDER(PLAN, .plan = &plan)->base)
	            ?: channel_receive(&channel, &broker__report__descriptor, READY_PATIENCE_MS,
	                               (void *)&report);
	if (!report || report->type_case != BROKER__REPORT__TYPE_READY)
		return error_errno(err, r ?: EPROTO, BROKER_PROGRAM " does not answer");
	return *report->ready->failure ? error_set(err, EIO, "%s", report->ready->failure) : 0;
}

static json_t *check_program(void)
{
	_cleanup_buffer_ struct buffer roots = {};
	struct error err;
	int r = try_program(&err);

	rootfs_read_host_roots(&roots);
	if (!r)
		error_format(&err, 0, "starts under seccomp, %s",
		             roots.size ? "with this host's roots"
		                        : "but this host has no roots: each rule needs a ca_file");
	return doctor_finding(
		"broker", !r, err.message,
		"install CorpoClaw again; CORPOCLAW_DEBUG=1 shows the program's errors");
}

static int try_roots(const char *path, struct error *err)
{
	Corpoclaw__SecretSource source = CORPOCLAW__SECRET_SOURCE__INIT;
	struct fetched_secret roots = {};
	int r;

	source.file = (char *)path;
	r = secret_fetch_now(&(struct secret_request){ .source = &source, .form = SECRET_ROOTS },
	                     &roots, err);
	guarded_free(&roots.value);
	return r < 0 ? error_wrap(err, r, "its ca_file") : 0;
}

static json_t *check_secret(const Corpoclaw__SecretSource *source)
{
	const struct secret_request request = { .source = source,
		                                .form = SECRET_TEXT,
		                                .shows_errors = true };
	_cleanup_free_ char *name = xasprintf("secret %s", source->name);
	_cleanup_buffer_ struct buffer detail = {};
	struct fetched_secret secret = {};
	struct error err;
	int r = secret_fetch_now(&request, &secret, &err)
	                ?: (*source->ca_file ? try_roots(source->ca_file, &err) : 0);

	if (r < 0)
		text_escape_message(&detail, err.message);
	else
		buffer_printf(&detail, "loads, and is %s",
		              strcspn(secret.value.data, "\n") + 1 < secret.value.size
		                      ? "several lines, too many for a header"
		                      : "one line");
	if (!r && secret.expires_ns)
		buffer_printf(&detail, "; it expires at %s",
		              event_time_format(secret.expires_ns, 1).text);
	guarded_free(&secret.value);
	return doctor_finding(name, !r, detail.data,
	                      "mend its source; a run that needs it is refused meanwhile");
}

static int try_enclave(const Corpoclaw__SecretSource *source, struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_(pidfd_end) int pidfd = broker_spawn(paths_lib_dir(), COURIER_PROGRAM,
	                                              source->enclave->address, &channel, err);

	if (pidfd < 0)
		return pidfd;
	channel_send(&channel, &BROKER_ORDER(PROBE, .probe = source->name)->base);
	/* The news of the fetch comes first. */
	for (int i = 0; i < 2; i++) {
		_cleanup_message_ Broker__Report *report = NULL;

		if (channel_receive(&channel, &broker__report__descriptor, READY_PATIENCE_MS,
		                    (void *)&report) < 0 ||
		    !broker_report_tame(report))
			break;
		if (report->type_case == BROKER__REPORT__TYPE_LOST)
			return error_set(err, EIO, "%s", report->lost);
		if (report->type_case == BROKER__REPORT__TYPE_REPLY)
			return *report->reply->failure
			               ? error_set(err, EIO, "%s", report->reply->failure)
			               : 0;
	}
	return error_set(err, EPROTO, "it does not answer");
}

static json_t *check_secret_in_enclave(const Corpoclaw__SecretSource *source)
{
	_cleanup_free_ char *name = xasprintf("secret %s", source->name);
	struct error err = { "it loads there" };
	int r = try_enclave(source, &err);

	error_prepend(&err, "the enclave at %s", source->enclave->address);
	return doctor_finding(name, !r, err.message,
	                      "start the enclave, or mend its configuration; a run that needs it "
	                      "is refused meanwhile");
}

json_t *doctor_try_broker(const char *configuration)
{
	_cleanup_(config_free) struct config config = {};
	json_t *findings = json_pack("[o]", check_program());

	/* The sinks' part tells of a configuration that does not load. */
	if (config_load(configuration, &config, &(struct error){}) < 0)
		return findings;
	for (size_t i = 0; i < config.secrets.count; i++) {
		const Corpoclaw__SecretSource *source = config.secrets.items[i];

		json_array_append_new(findings, source->enclave ? check_secret_in_enclave(source)
		                                                : check_secret(source));
	}
	return findings;
}
