/* SPDX-License-Identifier: Apache-2.0 */
/* Evidence for the host's challenge, and keys from the key broker. The key client does both. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "plugins/guest/sealed/guest.h"

/* `output` is -1 or its standard output. All else that it says is lost. */
static int run(const char *const *argv, int output)
{
	static const char *const environment[] = { "PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL };
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		if ((output < 0 || dup2(output, STDOUT_FILENO) >= 0) && chdir(SYSTEM_ROOT) == 0 &&
		    chroot(".") == 0)
			execve(*argv, (char *const *)argv, (char *const *)environment);
		_exit(EXIT_FAILURE);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return -errno;
	return status ? -EIO : 0;
}

static void add_option(struct strings *argv, const char *name, const char *value)
{
	if (!value)
		return;
	strings_add(argv, xstrdup(name));
	strings_add(argv, xstrdup(value));
}

static void begin_client(const struct sealed *sealed, const char *verb, struct strings *argv)
{
	const char *attester = plan_text(sealed, PLAN_ATTESTER);

	add_option(argv, SEALED_KEY_CLIENT, verb);
	add_option(argv, "--attester", attester);
	add_option(argv, "--platform", attester ? plan_text(sealed, PLAN_PLATFORM) : NULL);
	add_option(argv, "--gpu-attester", plan_text(sealed, PLAN_GPU_ATTESTER));
}

int attest_prepare(const struct sealed *sealed)
{
	const char *program = plan_text(sealed, PLAN_PREPARE);

	return program ? run((const char *const[]){ program, NULL }, -1) : 0;
}

static int collect_evidence(const struct sealed *sealed, const struct challenge_data *data,
                            struct buffer *evidence)
{
	_cleanup_close_ int output = memfd_create("evidence", MFD_CLOEXEC);
	_cleanup_(strings_free) struct strings argv = {};
	char hex[2 * sizeof(data->bytes) + 1];
	int r;

	if (output < 0)
		return -errno;
	text_hex(hex, data->bytes, sizeof(data->bytes));
	begin_client(sealed, "evidence", &argv);
	add_option(&argv, "--nonce", hex);
	r = run(strings_list(&argv), output);
	if (!r && lseek(output, 0, SEEK_SET) < 0)
		return -errno;
	return r ?: fd_read_all(output, CHALLENGE_EVIDENCE_MAX, evidence);
}

int attest_answer_challenge(const struct sealed *sealed)
{
	_cleanup_buffer_ struct buffer evidence = {};
	uint8_t nonce[CHALLENGE_NONCE_SIZE], word = 0;
	struct challenge_data data;
	int r = fd_read_exact(sealed->line, nonce, sizeof(nonce));

	if (r < 0)
		return r;
	data = challenge_data_of(nonce);
	r = collect_evidence(sealed, &data, &evidence);
	r = r ?: fd_write_all(sealed->line, &(uint32_t){ evidence.size }, sizeof(uint32_t));
	r = r ?: fd_write_all(sealed->line, evidence.data, evidence.size);
	r = r ?: fd_read_exact(sealed->line, &word, sizeof(word));
	return r ?: (word == CHALLENGE_GO ? 0 : -EPERM);
}

/* The builder sees to it that there is a key or a secret, so the broker always has its say. */
int attest_get_keys(const struct sealed *sealed)
{
	_cleanup_(strings_free) struct strings argv = {}, secrets = {};
	const char *key = plan_text(sealed, PLAN_KEY);

	begin_client(sealed, "get", &argv);
	add_option(&argv, "--url", plan_text(sealed, PLAN_BROKER));
	add_option(&argv, "--ca", SEALED_AUTHORITY);
	if (key)
		strings_add(&argv, xasprintf("%s=" KEYS_OF_DISKS, key));
	plan_list(sealed, PLAN_SECRET, &secrets);
	for (size_t i = 0; i < secrets.count; i++) {
		char *name = secrets.items[i], *resource = strsep(&name, "=");

		strings_add(&argv, xasprintf("%s=" KEYS_SECRETS "/%s", resource, name ?: ""));
	}
	return run(strings_list(&argv), -1);
}
