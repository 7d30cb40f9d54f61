/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/ssh_invariants.h"

static struct signer_trial trial;

static void start(void)
{
	signer_trial_start(&trial);
}

static void stop(void)
{
	signer_trial_free(&trial);
}

TestSuite(ssh, .init = start, .fini = stop);

static void prove(struct buffer binding)
{
	signer_trial_ask(&trial, all_of(&binding));
	buffer_free(&binding);
}

/* The reason for the refusal, or "signed" for a signature that holds. Ends the session. */
static const char *outcome(struct buffer login)
{
	bool given = signer_trial_signs(&trial, all_of(&login));
	struct reader reply = reader_of(trial.reply.data + 1, trial.reply.size - 1);

	cr_assert_eq(given, !trial.recorded.reason);
	cr_assert_eq(given, ssh_verify(&trial.user, ssh_string(&reply), all_of(&login)));
	buffer_free(&login);
	signer_trial_reconnect(&trial);
	return trial.recorded.reason ?: "signed";
}

static const char *after_proof(struct buffer login)
{
	prove(binding_of(&trial.host, &trial.host, "id", 0));
	return outcome(login);
}

static const char *with_proof(struct buffer binding)
{
	prove(binding);
	return outcome(login_of(&trial.user, "id", "git", NULL));
}

Test(ssh, signs_only_the_listed_login_of_the_proven_session)
{
	struct buffer commit = {};

	buffer_printf(&commit, "SSHSIG and a commit's hash");
	cr_expect_str_eq(after_proof(login_of(&trial.user, "id", "git", NULL)), "signed");
	cr_expect_str_eq(after_proof(login_of(&trial.user, "id", "git", &trial.host)), "signed");
	cr_expect_str_eq(after_proof(login_of(&trial.user, "id", "root", NULL)), "other_user");
	cr_expect_str_eq(after_proof(login_of(&trial.user, "di", "git", NULL)), "other_session");
	cr_expect_str_eq(after_proof(login_of(&trial.user, "id", "git", &trial.stranger)),
	                 "other_session");
	cr_expect_str_eq(after_proof(login_of(&trial.stranger, "id", "git", NULL)), "not_login");
	cr_expect_str_eq(after_proof(commit), "not_login");
	trial.objection.reason = "narrowed";
	cr_expect_str_eq(after_proof(login_of(&trial.user, "id", "git", NULL)), "narrowed");
}

Test(ssh, takes_no_word_for_who_the_server_is)
{
	cr_expect_str_eq(outcome(login_of(&trial.user, "id", "git", &trial.host)), "unbound");
	cr_expect_str_eq(with_proof(binding_of(&trial.host, &trial.stranger, "id", 0)), "unbound");
	cr_expect_str_eq(with_proof(binding_of(&trial.host, &trial.host, "id", 1)), "unbound");
	cr_expect_str_eq(with_proof(binding_of(&trial.stranger, &trial.stranger, "id", 0)),
	                 "other_host");
	prove(binding_of(&trial.stranger, &trial.stranger, "di", 0));
	cr_expect_str_eq(with_proof(binding_of(&trial.host, &trial.host, "id", 0)), "unbound");
}

Test(ssh, offers_a_stranger_no_key)
{
	for (int known = 0; known < 2; known++) {
		const struct ssh_key *server = known ? &trial.host : &trial.stranger;

		signer_trial_reconnect(&trial);
		prove(binding_of(server, server, "id", 0));
		signer_trial_ask(&trial, reader_of("\13", 1));
		cr_expect_eq(trial.reply.data[4], known);
	}
}

static void damage(struct buffer *bytes, unsigned int *seed)
{
	size_t at = rand_r(seed) % bytes->size;

	if (rand_r(seed) % 4)
		((uint8_t *)bytes->data)[at] ^= 1 << rand_r(seed) % 8;
	else if (rand_r(seed) % 2)
		buffer_truncate(bytes, at);
	else
		buffer_append(bytes, "", 1);
}

Test(ssh, no_damaged_message_gives_a_signature)
{
	unsigned int seed = 1;

	for (int round = 0; round < 400; round++) {
		_cleanup_buffer_ struct buffer binding =
			binding_of(&trial.host, &trial.host, "id", 0);
		_cleanup_buffer_ struct buffer login =
			login_of(&trial.user, "id", "git", round % 4 < 2 ? &trial.host : NULL);

		if (round)
			damage(round % 2 ? &binding : &login, &seed);
		cr_assert(signer_holds_up(&trial, all_of(&binding), all_of(&login)), "round %d",
		          round);
	}
}

Test(ssh, damaged_keys_are_refused_or_read_alike)
{
	unsigned int seed = 2, refused = 0;

	for (int round = 0; round < 400; round++) {
		_cleanup_buffer_ struct buffer file = {}, line = {};
		_cleanup_ssh_key_ struct ssh_key key = {};

		buffer_append(&file, trial.key_file.data, trial.key_file.size);
		buffer_printf(&line, "host.example %s comment", trial.host_line.data);
		damage(&file, &seed);
		damage(&line, &seed);
		if (ssh_key_read_private(file.data, file.size, &key, NULL) < 0)
			refused++;
		else
			cr_assert(ssh_equals(all_of(&key.blob), trial.user.blob.data,
			                     trial.user.blob.size));
		cr_assert(host_key_holds_up(line.data));
	}
	cr_assert_gt(refused, 200);
}
