/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/taint.h"

#include "agent/sandbox/decision.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/taint.h"
#include "schemas/address_text.h"
#include "schemas/labels.h"

unsigned int taint_labels_noted(const struct supervisor *supervisor)
{
	char *const *sources = supervisor->taint.sources;

	return (sources[0] ? LABEL_PRIVATE : 0) | (sources[1] ? LABEL_UNTRUSTED : 0);
}

static void fire(struct supervisor *supervisor)
{
	const struct policy_taint *rule = supervisor->policy->detect.taint;
	Corpoclaw__Detection detection = CORPOCLAW__DETECTION__INIT;
	struct taint *taint = &supervisor->taint;
	Corpoclaw__Process process = process_message(&taint->reader);
	_cleanup_free_ char *private = xasprintf("private: %s", taint->sources[0]);
	_cleanup_free_ char *untrusted = xasprintf("untrusted: %s", taint->sources[1]);
	_cleanup_free_ char *file = text_escaped(rule->place.file);
	_cleanup_free_ char *place = xasprintf("detect.taint (%s:%u)", file, rule->place.line);
	_cleanup_free_ char *explanation =
		xasprintf("the sandbox has both private data (%s) and untrusted content (%s)",
	                  taint->sources[0], taint->sources[1]);
	ProtobufCBinaryData evidence[] = { message_bytes(private), message_bytes(untrusted) };

	taint->has_fired = true;
	detection.detector = "taint";
	detection.rule = place;
	detection.explanation = message_bytes(explanation);
	detection.evidence = evidence;
	detection.n_evidence = ARRAY_SIZE(evidence);
	detection.process = taint->reader.pid ? &process : NULL;
	detect_respond(supervisor, rule->response, &detection);
	/* From here on, whether it is held is a person's decision. */
	supervisor->slot.enforcer->state->taint_holds = false;
}

static void note(struct supervisor *supervisor, unsigned int labels, const char *source)
{
	struct taint *taint = &supervisor->taint;

	/* A bundle can bring labels to a sandbox that started without taint. */
	if (taint->has_fired || !labels || !supervisor->policy->detect.taint)
		return;
	sandbox_take_labels(supervisor->slot.enforcer->state, labels);
	for (size_t i = 0; i < ARRAY_SIZE(taint->sources); i++)
		if ((labels & (LABEL_PRIVATE << i)) && !taint->sources[i])
			taint->sources[i] = xstrdup(source);
	if (taint_labels_noted(supervisor) == LABELS_BOTH)
		fire(supervisor);
}

int taint_arm(struct supervisor *supervisor, _unused_ struct error *err)
{
	const struct policy_taint *taint = supervisor->policy->detect.taint;
	struct sandbox *state = supervisor->slot.enforcer->state;

	if (!taint)
		return 0;
	state->has_taint = true;
	state->taint_narrows = taint->response != RESPONSE_KILL &&
	                       response_covers(taint->response, RESPONSE_NARROW);
	state->taint_holds = response_covers(taint->response, RESPONSE_FREEZE);
	sandbox_take_labels(state, taint->starts_with);
	return 0;
}

void taint_begin(struct supervisor *supervisor)
{
	/* A run that was refused may have no policy. */
	const struct policy_taint *taint =
		supervisor->ending ? NULL : supervisor->policy->detect.taint;

	if (taint)
		note(supervisor, taint->starts_with, "it started with that, by starts_with");
}

void taint_note_file(struct supervisor *supervisor, unsigned int label,
                     const struct watched_access *access)
{
	_cleanup_buffer_ struct buffer source = {};

	watched_access_describe(access, &source);
	if (access->process)
		supervisor->taint.reader = *access->process;
	note(supervisor, label, source.data);
}

void taint_note_flow(struct supervisor *supervisor, const struct kernel_report *report)
{
	const struct flow_key *key = &report->event.flow.key;
	const char *name =
		*report->text.name ? report->text.name : report_host_name(supervisor, report);
	struct address_text address = address_format(&key->remote);
	_cleanup_free_ char *source = xasprintf("%s answered on port %u", name ?: address.text,
	                                        report->event.flow.far_port ?: key->remote_port);

	note(supervisor, report->event.operation, source);
}

void taint_note_call(struct supervisor *supervisor, const char *server, const char *what)
{
	_cleanup_free_ char *source = xasprintf("it called %.200s on %.300s", what, server);

	supervisor_drain_ring(supervisor); /* for a label that the kernel has set */
	note(supervisor, policy_name_labels(supervisor->policy, server), source);
}

void taint_check(struct supervisor *supervisor)
{
	if (supervisor->policy->detect.taint &&
	    supervisor->slot.enforcer->state->labels == LABELS_BOTH)
		note(supervisor, LABELS_BOTH, "the kernel's record of it was lost");
}
