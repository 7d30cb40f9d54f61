/* SPDX-License-Identifier: Apache-2.0 */
/* Running the survey of pods in a child, and acting on what it finds. */
#include <openssl/sha.h>
#include <sys/socket.h>

#include "agent/daemon/daemon.h"
#include "agent/pod/eviction.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/pidfd.h"
#include "base/spawn.h"
#include "base/text.h"

#define INTERVAL_NS (5 * NS_PER_SECOND)
#define SPARED_MS 60000 /* a namespace may be labelled meanwhile */
#define PATIENCE_NS (120 * NS_PER_SECOND)

/* It never had a sandbox, so its event has none, and its eviction is named for its id's hash. */
static void stop_stray(struct daemon *daemon, const Corpoclaw__PodFinding *finding, char *problem)
{
	_cleanup_free_ char *why =
		xasprintf("CorpoClaw stopped a pod that it must govern: %s", problem);
	Corpoclaw__SandboxInfo info = CORPOCLAW__SANDBOX_INFO__INIT;
	Corpoclaw__PodOrigin origin = CORPOCLAW__POD_ORIGIN__INIT;
	const Corpoclaw__PodFacts *pod = finding->pod;
	_cleanup_free_ char *name = text_escaped(pod->name),
			    *space = text_escaped(pod->pod_namespace),
			    *uid = text_escaped(pod->uid);
	_cleanup_message_ Corpoclaw__Eviction *eviction = NULL;
	_cleanup_buffer_ struct buffer images = {};
	char sandbox[SANDBOX_ID_LENGTH + 1];
	Corpoclaw__Event event;

	pods_join_images(pod, &images);
	origin.pod = name;
	origin.namespace_ = space;
	origin.pod_uid = uid;
	origin.image = images.data ?: "";
	info.tenant = finding->tenant;
	info.in_pod = &origin;
	event = record_event(&info);
	event.type_case = CORPOCLAW__EVENT__TYPE_AGENT;
	event.agent = AGENT_NOTE(.action = "ungoverned", .detail = problem);
	daemon_log_event(daemon, &event);

	text_hex(sandbox,
	         SHA256((const uint8_t *)pod->id, strlen(pod->id),
	                (uint8_t[SHA256_DIGEST_LENGTH]){}),
	         SANDBOX_ID_LENGTH / 2);
	eviction = eviction_new(sandbox, pod, EVICTION_FAULT, why);
	if (eviction_file(daemon->state_dir, eviction) < 0)
		daemon_complain("cannot write to %s, so pod %s runs on", daemon->state_dir,
		                pod->id);
	else
		daemon->patrol.wanted_again = true;
}

static void act_on(struct daemon *daemon, const Corpoclaw__PodFinding *finding)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	_cleanup_buffer_ struct buffer problem = {};
	struct ward *ward;

	text_escape_message(&problem, finding->problem);
	if (finding->pod)
		stop_stray(daemon, finding, problem.data);
	order.type_case = CORPOCLAW__ORDER__TYPE_POD_FAULT;
	order.pod_fault = problem.data;
	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (!strcmp(ward->id, finding->sandbox))
			ward_send(daemon, ward, &order, NULL);
}

static void note_runtime(struct daemon *daemon, const char *problem)
{
	_cleanup_buffer_ struct buffer detail = {};

	text_escape_message(&detail, problem);
	if (!*daemon->patrol.runtime_problem.message != !*problem)
		daemon_note(daemon, *problem ? "runtime_down" : "runtime_up", detail.data, "");
	error_format(&daemon->patrol.runtime_problem, 0, "%s", detail.data ?: "");
}

static void dismiss(struct daemon *daemon)
{
	daemon_unwatch(daemon, &daemon->patrol.channel);
	channel_close(&daemon->patrol.channel);
	pidfd_end(&daemon->patrol.pidfd);
}

static void finish(struct daemon *daemon, const Corpoclaw__PodSurvey *survey)
{
	struct patrol *patrol = &daemon->patrol;

	dismiss(daemon);
	note_runtime(daemon, survey ? survey->runtime_problem
	                            : "the survey of the runtime's pods did not finish");
	if (survey) {
		strings_free(&patrol->spared);
		for (size_t i = 0; !patrol->wanted_again && i < survey->n_spared; i++)
			strings_add(&patrol->spared, xstrdup(survey->spared[i]));
		for (size_t i = 0; i < survey->n_findings; i++)
			act_on(daemon, survey->findings[i]);
	}
	patrol->due_at = clock_ns(CLOCK_MONOTONIC) + (patrol->wanted_again ? 0 : INTERVAL_NS);
}

static void on_report(struct daemon *daemon, _unused_ struct watch *watch)
{
	_cleanup_message_ Corpoclaw__PodSurvey *survey = NULL;

	if (channel_receive(&daemon->patrol.channel, &corpoclaw__pod_survey__descriptor, 0,
	                    (void *)&survey) != -EAGAIN)
		finish(daemon, survey);
}

static _Noreturn void be_child(const struct daemon *daemon, int fd)
{
	Corpoclaw__PodSurvey survey = CORPOCLAW__POD_SURVEY__INIT;
	struct channel agent = { .fd = fd };

	pods_survey(daemon, &survey);
	_exit(channel_send(&agent, &survey.base) < 0 || channel_flush(&agent, CHANNEL_FOREVER) < 0);
}

static void start(struct daemon *daemon, uint64_t now)
{
	struct patrol *patrol = &daemon->patrol;
	_cleanup_close_ int theirs = -1;
	pid_t child = -1;

	if (!patrol->spared.count ||
	    now - patrol->spared_since >=
	            MIN(SPARED_MS, daemon->config.pods.kubernetes.cache_ms) * NS_PER_MS) {
		strings_free(&patrol->spared);
		patrol->spared_since = now;
	}
	patrol->wanted_again = false;
	if (spawn_socket_pair(SOCK_STREAM, &patrol->channel.fd, &theirs) == 0)
		child = child_fork("corpoclaw-pods", theirs);
	if (child == 0)
		be_child(daemon, theirs);
	if (child < 0)
		return finish(daemon, NULL);
	patrol->pidfd = pidfd_open(child, 0);
	patrol->watch.ready = on_report;
	patrol->due_at = now + PATIENCE_NS;
	daemon_watch(daemon, &patrol->watch, &patrol->channel);
}

void patrol_request(struct daemon *daemon)
{
	struct patrol *patrol = &daemon->patrol;

	strings_free(&patrol->spared);
	patrol->wanted_again = true;
	if (patrol->channel.fd < 0)
		patrol->due_at = 1;
}

void patrol_follow_up(struct daemon *daemon, const char *sandbox)
{
	if (eviction_is_filed(daemon->state_dir, sandbox))
		patrol_request(daemon);
}

void patrol_tick(struct daemon *daemon, uint64_t now)
{
	struct patrol *patrol = &daemon->patrol;

	if (!patrol->due_at || patrol->due_at > now)
		return;
	if (patrol->channel.fd >= 0)
		return finish(daemon, NULL);
	patrol->due_at = 0;
	if (daemon->leaving)
		return;
	if (daemon->config.pods.rules.count || evictions_are_filed(daemon->state_dir))
		start(daemon, now);
	else
		patrol->runtime_problem = (struct error){};
}

void patrol_close(struct daemon *daemon)
{
	dismiss(daemon);
	strings_free(&daemon->patrol.spared);
}
