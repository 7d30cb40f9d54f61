/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attest/judging.h"

#include <openssl/crypto.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <time.h>

#include "agent/confine/confine.h"
#include "attestation/judge.h"
#include "base/fd.h"
#include "base/identity.h"
#include "base/message.h"

#define ANSWER_MAX (16u << 20)
#define PATIENCE_MS 60000

static _Noreturn void be_judge(const struct judging *judging, uid_t id, pid_t parent, int input,
                               judging_work *work, const void *context)
{
	/* qsort() asks how much memory there is, and guarded_alloc() locks some. */
	static const int calls[] = { SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(sysinfo),
		                     SCMP_SYS(mlock2) };
	const struct confinement confinement = { .id = id,
		                                 .parent = parent,
		                                 .calls = calls,
		                                 .call_count = ARRAY_SIZE(calls),
		                                 .keeps_user = geteuid() != 0 };
	const ProtobufCMessage *answer;
	struct buffer packed = {};

	/* Both read files on their first use. */
	tzset();
	OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
	if (confine_shed_inheritance((const int[]){ judging->ended, judging->answer, input }, 3) ||
	    confine_process(&confinement) || !(answer = work(context)))
		_exit(EXIT_FAILURE);
	message_pack(answer, &packed);
	/* The last byte says that the answer is whole. */
	_exit(fd_write_all(judging->answer, packed.data, packed.size) ||
	      fd_write_all(judging->ended, "", 1));
}

int judging_start(struct judging *judging, uid_t id, int input, judging_work *work,
                  const void *context, struct error *err)
{
	struct judging made = { .ended = -1, .answer = memfd_create("verdict", MFD_CLOEXEC) };
	pid_t parent = getpid();

	made.pid = made.answer < 0 ? -errno : confine_fork(&made.ended);
	if (made.pid == 0)
		be_judge(&made, id, parent, input, work, context);
	if (made.pid < 0) {
		closep(&made.answer);
		return error_errno(err, made.pid, "cannot start the judge of the evidence");
	}
	*judging = made;
	return 0;
}

void judging_abandon(struct judging *judging)
{
	if (!judging->pid)
		return;
	confine_end_child(&judging->pid);
	closep(&judging->ended);
	closep(&judging->answer);
}

int judging_finish(struct judging *judging, const ProtobufCMessageDescriptor *type, void **out,
                   struct error *err)
{
	_cleanup_close_ int answer = TAKE_FD(judging->answer);
	_cleanup_buffer_ struct buffer packed = {};
	bool whole = poll(&(struct pollfd){ .fd = judging->ended, .events = POLLIN }, 1, 0) > 0 &&
	             read(judging->ended, &(char){ 0 }, 1) == 1;

	judging_abandon(judging);
	*out = whole && lseek(answer, 0, SEEK_SET) == 0 && !fd_read_all(answer, ANSWER_MAX, &packed)
	               ? message_unpack(type, packed.data, packed.size)
	               : NULL;
	return *out ? 0 : error_set(err, EIO, "the judge of the evidence gave no verdict");
}

int judging_await(judging_work *work, const void *context, Attest__Verdict **out, struct error *err)
{
	struct judging judging;
	int r = judging_start(&judging, NOBODY, -1, work, context, err);

	if (r < 0)
		return r;
	TEMP_FAILURE_RETRY(
		poll(&(struct pollfd){ .fd = judging.ended, .events = POLLIN }, 1, PATIENCE_MS));
	return judging_finish(&judging, &attest__verdict__descriptor, (void **)out, err);
}

static const ProtobufCMessage *judge_case(const void *question)
{
	return &attestation_judge(question)->base;
}

int judging_judge(const Attest__Case *question, Attest__Verdict **out, struct error *err)
{
	return judging_await(judge_case, question, out, err);
}
