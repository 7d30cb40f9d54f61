/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/attester.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "attestation/platform.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/text.h"

int key_attester_run(const char *program, ProtobufCBinaryData nonce, struct buffer *out,
                     struct error *err)
{
	_cleanup_close_ int ours = -1, theirs = -1;
	char hex[2 * KEY_NONCE_MAX + 1];
	posix_spawn_file_actions_t actions;
	int ends[2], status = 0, r;
	pid_t pid;

	text_hex(hex, nonce.data, MIN(nonce.len, KEY_NONCE_MAX));
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot run %s", program);
	ours = ends[0];
	theirs = ends[1];
	posix_spawn_file_actions_init(&actions);
	r = posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO)
	            ?: posix_spawn(&pid, program, &actions, NULL,
	                           (char *[]){ (char *)program, hex, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (r)
		return error_errno(err, r, "cannot run %s", program);
	closep(&theirs);
	r = fd_read_all(ours, KEY_EVIDENCE_MAX, out);
	closep(&ours);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		r = r ?: -errno;
	if (r < 0)
		return error_errno(err, r, "cannot read what %s prints", program);
	return status ? error_set(err, EIO, "%s has failed", program) : 0;
}

/* With no nonce, it only finds the platform. */
static int ask_hardware(const ProtobufCBinaryData *nonce, Attest__Evidence *out, struct error *err)
{
	char path[] = TSM_REPORTS "/corpoclaw-XXXXXX";
	_cleanup_close_ int entry = -1;
	int r;

	if (access(NSM_DEVICE, F_OK) == 0) {
		out->platform = ATTEST__PLATFORM__PLATFORM_NITRO;
		return nonce ? nsm_collect(*nonce, out, err) : 0;
	}
	if (!mkdtemp(path))
		return error_errno(err, errno,
		                   "there is no " NSM_DEVICE
		                   ", and no report can be made in " TSM_REPORTS
		                   ", which takes a confidential guest with configfs mounted");
	entry = open(path, O_DIRECTORY | O_CLOEXEC);
	r = tsm_platform(entry, &out->platform, err);
	if (!r && nonce)
		r = tsm_collect(entry, *nonce, out, err);
	closep(&entry);
	rmdir(path);
	return r;
}

static int settle_platform(struct key_attester *attester, Attest__Platform found, struct error *err)
{
	if (!*attestation_platform_name(found))
		return error_set(err, EBADMSG, "the evidence names no platform");
	if (attester->platform && attester->platform != found)
		return error_set(err, EXDEV, "the evidence is of %s, not of %s",
		                 attestation_platform_name(found),
		                 attestation_platform_name(attester->platform));
	attester->platform = found;
	return 0;
}

int key_attester_detect(struct key_attester *attester, struct error *err)
{
	Attest__Evidence found = ATTEST__EVIDENCE__INIT;

	if (attester->program)
		return 0;
	return ask_hardware(NULL, &found, err) ?: settle_platform(attester, found.platform, err);
}

Attest__Evidence *key_attester_collect(struct key_attester *attester, ProtobufCBinaryData nonce,
                                       struct error *err)
{
	_cleanup_buffer_ struct buffer printed = {};
	Attest__Evidence *evidence = NULL;
	int r;

	if (attester->program) {
		if (key_attester_run(attester->program, nonce, &printed, err) < 0)
			return NULL;
		evidence =
			message_unpack(&attest__evidence__descriptor, printed.data, printed.size);
		r = evidence ? 0
		             : error_set(err, EBADMSG, "%s has not printed a packed Evidence",
		                         attester->program);
	} else {
		evidence = key_evidence_new(ATTEST__PLATFORM__PLATFORM_UNSPECIFIED);
		r = ask_hardware(&nonce, evidence, err);
	}
	if (!r && settle_platform(attester, evidence->platform, err) == 0)
		return evidence;
	attest__evidence__free_unpacked(evidence, NULL);
	return NULL;
}
