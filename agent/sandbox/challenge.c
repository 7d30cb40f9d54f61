/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's own check of a confidential guest, for the log and for an honest operator. One who is
 * not can skip it, and is stopped by the key broker's. It runs in the supervisor's usual loop,
 * because a guest may need the network, under its policy, to have its GPU attested.
 */
#include <sys/random.h>
#include <sys/socket.h>

#include "agent/sandbox/supervisor.h"
#include "agent/workspace/tree.h"
#include "attestation/judge.h"
#include "attestation/record.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/message.h"
#include "base/text.h"
#include "schemas/sealed_guest.h"

#define COLLATERAL_FOLDER "collateral"
#define COLLATERAL_FILES_MAX 16
#define PATIENCE_FACTOR 10           /* of vm.boot_patience */
#define DISK_BYTES_PER_MS (10 << 10) /* the guest reads all of its disks first */

struct challenge {
	const Attest__Reference *reference;
	int line;
	struct challenge_data data;
	struct buffer collateral[COLLATERAL_FILES_MAX];
	size_t collateral_count;
};

static void challenge_free(struct challenge *challenge)
{
	for (size_t i = 0; i < challenge->collateral_count; i++)
		buffer_free(&challenge->collateral[i]);
}

/* A guest has its chip's certificate only where its host's kernel and VMM hand one in. */
static int read_collateral(const char *state_dir, struct challenge *challenge, struct error *err)
{
	_cleanup_free_ char *path = path_join(state_dir, COLLATERAL_FOLDER);
	_cleanup_close_ int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_strings_ struct strings names = {};
	int r = dir < 0 ? -errno : tree_list(dir, &names);

	if (r < 0)
		return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", path);
	if (names.count > COLLATERAL_FILES_MAX)
		return error_set(err, E2BIG, "%s has over %d files", path, COLLATERAL_FILES_MAX);
	for (size_t i = 0; i < names.count; i++) {
		r = file_read(dir, names.items[i], ATTESTATION_COLLATERAL_SIZE_MAX,
		              &challenge->collateral[challenge->collateral_count++]);
		if (r < 0)
			return error_errno(err, r, "cannot read %s/%s", path, names.items[i]);
	}
	return 0;
}

static Corpoclaw__Attestation *record_silence(const char *detail)
{
	Attest__Verdict verdict = ATTEST__VERDICT__INIT;

	verdict.failed = "malformed";
	verdict.detail = (char *)detail;
	return attestation_record(NULL, &verdict,
	                          (struct attestation_use){ .purpose = ATTESTATION_LAUNCH });
}

Attest__Evidence *challenge_read_evidence(int line)
{
	_cleanup_buffer_ struct buffer packed = {};
	uint32_t size;

	if (fd_read_exact(line, &size, sizeof(size)) < 0 || size > CHALLENGE_EVIDENCE_MAX ||
	    fd_read_exact(line, buffer_extend(&packed, size), size) < 0)
		return NULL;
	return message_unpack(&attest__evidence__descriptor, packed.data, size);
}

/* In the child, which frees nothing. */
static const ProtobufCMessage *judge_guest(const void *context)
{
	const struct challenge *challenge = context;
	Attest__Evidence *evidence = challenge_read_evidence(challenge->line);
	Attest__Case question = ATTEST__CASE__INIT;

	if (!evidence)
		return &record_silence("the guest gave no evidence that can be read")->base;
	evidence->collateral =
		reallocarray(evidence->collateral, evidence->n_collateral + COLLATERAL_FILES_MAX,
	                     sizeof(*evidence->collateral));
	for (size_t i = 0; i < challenge->collateral_count; i++)
		evidence->collateral[evidence->n_collateral++] =
			(ProtobufCBinaryData){ challenge->collateral[i].size,
			                       (uint8_t *)challenge->collateral[i].data };
	question.version = ATTESTATION_CASE_VERSION;
	question.evidence = evidence;
	question.reference = (Attest__Reference *)challenge->reference;
	question.nonce = (ProtobufCBinaryData){ sizeof(challenge->data.bytes),
		                                (uint8_t *)challenge->data.bytes };
	question.time = (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
	return &attestation_record(&question, attestation_judge(&question),
	                           (struct attestation_use){ .purpose = ATTESTATION_LAUNCH })
	                ->base;
}

int challenge_begin(struct supervisor *supervisor, struct error *err)
{
	_cleanup_close_ int line = supervisor->plugin->open_challenge_line(supervisor->sandbox);
	_cleanup_(challenge_free) struct challenge challenge = {
		.reference = supervisor->policy->confidential, .line = line
	};
	struct confidential *own = &supervisor->confidential;
	uint64_t patience_ms = supervisor->slot.plan->boot_patience_ms * PATIENCE_FACTOR +
	                       supervisor->machine.template.sealed.disk_bytes / DISK_BYTES_PER_MS;
	uint8_t nonce[CHALLENGE_NONCE_SIZE];
	int r;

	if (line < 0 || getrandom(nonce, sizeof(nonce), 0) != sizeof(nonce) ||
	    send(line, nonce, sizeof(nonce), MSG_NOSIGNAL) != sizeof(nonce))
		return error_errno(err, line < 0 ? line : errno, "cannot challenge the guest");
	challenge.data = challenge_data_of(nonce);
	r = read_collateral(supervisor->slot.plan->state_dir, &challenge, err)
	            ?: judging_start(&own->judging, slot_workload_id(), line, judge_guest,
	                             &challenge, err);
	if (r < 0)
		return r;
	own->line = TAKE_FD(line);
	own->deadline_ns = clock_ns(CLOCK_MONOTONIC) + patience_ms * NS_PER_MS;
	return 0;
}

int challenge_fd(const struct supervisor *supervisor)
{
	return supervisor->confidential.judging.pid ? supervisor->confidential.judging.ended : -1;
}

static int log_verdict(struct supervisor *supervisor, Corpoclaw__Attestation *record,
                       struct error *err)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_ATTESTATION;
	event.attestation = record;
	supervisor_log(supervisor, &event);
	return supervisor_flush_log(supervisor, err);
}

static void tell_acceptance(struct supervisor *supervisor, const Corpoclaw__Attestation *record)
{
	supervisor_notice(supervisor, "the guest is attested: %s, measurement %s, under %s%s",
	                  record->platform, record->measurement,
	                  record->test_root ? "the TEST root " : "", record->root);
	if (record->debug)
		supervisor_notice(supervisor, "warning: its host can read this guest's memory");
}

static int settle(struct supervisor *supervisor, struct error *err)
{
	_cleanup_close_ int line = supervisor->confidential.line;
	_cleanup_message_ Corpoclaw__Attestation *record = NULL;
	int r = judging_finish(&supervisor->confidential.judging,
	                       &corpoclaw__attestation__descriptor, (void **)&record, err);

	if (r < 0 || !record->decision) {
		message_free(record);
		record = record_silence("its judge gave no verdict");
	}
	r = log_verdict(supervisor, record, err);
	if (r < 0)
		return r;
	if (record->decision->verdict != CORPOCLAW__VERDICT__VERDICT_ALLOW)
		return error_set(err, EPERM, "the guest's evidence is refused (%s): %s",
		                 record->decision->reason, record->decision->rule);
	tell_acceptance(supervisor, record);
	r = supervisor->request->detach ? supervisor_tell_started(supervisor, err) : 0;
	if (r < 0)
		return r;
	/* If the guest has gone, its plugin says why. */
	send(line, &(char){ CHALLENGE_GO }, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	return 0;
}

void challenge_hear(struct supervisor *supervisor)
{
	if (settle(supervisor, &supervisor->failure) < 0)
		supervisor_end(supervisor, ENDING_ERROR);
}

uint64_t challenge_attend(struct supervisor *supervisor)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), deadline = supervisor->confidential.deadline_ns;

	if (challenge_fd(supervisor) < 0)
		return UINT64_MAX;
	if (now < deadline)
		return deadline - now;
	error_format(&supervisor->failure, 0,
	             "the guest gave no evidence in time; vm.boot_patience allows longer");
	supervisor_end(supervisor, ENDING_ERROR);
	return 0;
}

void challenge_conclude(struct supervisor *supervisor)
{
	_cleanup_message_ Corpoclaw__Attestation *record = NULL;

	if (challenge_fd(supervisor) < 0)
		return;
	judging_abandon(&supervisor->confidential.judging);
	closep(&supervisor->confidential.line);
	record = record_silence("the guest ended without giving evidence");
	log_verdict(supervisor, record, NULL);
	if (supervisor->ending != ENDING_EXIT)
		return;
	supervisor->ending = ENDING_ERROR;
	error_format(&supervisor->failure, 0, "%s", record->decision->rule);
}
