/* SPDX-License-Identifier: Apache-2.0 */
/* What a push says before its pack, what a server says of descent, and what a path is for. */
#include "agent/broker/git/descent.h"
#include "agent/broker/git/pkt_line.h"
#include "agent/broker/git/target.h"
#include "tests/fuzz/git_invariants.h"
#include "tests/unit/policy/sample.h"

#define ZERO "0000000000000000000000000000000000000000"
#define ONE "1111111111111111111111111111111111111111"
#define TWO "abababababababababababababababababababab"
#define MAKE ZERO " " ONE " refs/heads/a"
#define STRAY ZERO " " ONE " refs/heads/main"
#define CERT "push-cert^ report-status|certificate version 0.1\n|"
#define SIGNED "|-----BEGIN PGP SIGNATURE-----\n|\n|abc\n|-----END PGP SIGNATURE-----\n|"
#define END "push-cert-end\n||$PACK"

/* '|' ends a pkt-line, and an empty one is a flush; '^' is a NUL; after '$' comes raw text. */
static struct buffer spell(const char *text)
{
	struct buffer out = {};

	for (size_t length; *text && *text != '$'; text += length + 1) {
		length = strcspn(text, "|");
		buffer_printf(&out, "%04zx", length ? length + 4 : 0);
		for (size_t i = 0; i < length; i++)
			buffer_append(&out, text[i] == '^' ? "" : text + i, 1);
	}
	buffer_printf(&out, "%s", text + !!*text);
	return out;
}

static const char *const pushes[][2] = {
	{ "|", "passes" },
	{ MAKE "^ report-status side-band-64k||$PACK", "passes" },
	{ "shallow " TWO "\n|" MAKE "\n|" MAKE "2\n||$PACK", "passes" },
	{ ONE " " ONE " refs/tags/v||$PACK", "passes" },
	{ MAKE "^push-options||ok\n||$PACK", "passes" },
	{ CERT "pusher x\n|\n|" MAKE "\n" SIGNED END, "passes" },
	{ ZERO "000000000000000000000000 " ONE "111111111111111111111111 refs/heads/a^"
	       "object-format=sha256||$PACK",
	  "passes" },

	{ ONE " " ZERO " refs/heads/a||", "asks" },
	{ ONE " " TWO " refs/heads/a||$PACK", "asks" },
	{ ONE " " TWO " refs/tags/v||$PACK", "asks" },
	{ MAKE "^push-options||ok|repo.private=false||$PACK", "asks" },
	{ CERT "push-option other\n|\n|" MAKE "\n" SIGNED END, "asks" },

	{ STRAY "||$PACK", "refused" },
	{ MAKE "|" STRAY "||$PACK", "refused" },
	{ CERT "\n|" MAKE "\n|" STRAY "\n" SIGNED END, "refused" },
	{ ZERO " " ONE " refs/heads/A||$PACK", "refused" },

	{ "", "cut short" },
	{ MAKE "|", "cut short" },
	{ MAKE "||$PAC", "cut short" },
	{ "$0001", "pkt-lines" },
	{ "$fff1", "pkt-lines" },
	{ "$+004", "pkt-lines" },
	{ "|" STRAY "||$PACK", "follows its commands" },
	{ ONE " " ZERO " refs/heads/a||" STRAY "||", "follows its commands" },
	{ MAKE "||" STRAY "||$PACK", "no pack" },
	{ MAKE "^push-options=1||hidden||$PACK", "no pack" },
	{ MAKE "|" MAKE "2^push-options||$PACK", "control character" },
	{ MAKE "\n" STRAY "||$PACK", "control character" },
	{ MAKE "^a^push-options||$PACK", "control character" },
	{ MAKE "^a\tpush-options||$PACK", "control character" },
	{ MAKE "/../main||$PACK", "not valid" },
	{ MAKE " refs/heads/main||$PACK", "not valid" },
	{ ZERO " " ONE " HEAD||$PACK", "not valid" },
	{ MAKE "^object-format=sha256||$PACK", "OLD NEW REF" },
	{ MAKE "^object-format=sha1 object-format=sha256||$PACK", "two object formats" },
	{ MAKE "^object-format=md5||$PACK", "neither" },
	{ MAKE "|push-cert||$PACK", "OLD NEW REF" },
	{ "shallow x|" MAKE "||$PACK", "no commit" },
	{ CERT "\n|" MAKE "\n" SIGNED STRAY "\n" SIGNED END, "out of place" },
	{ CERT STRAY "\n|\n|" MAKE "\n" SIGNED END, "out of place" },
	{ CERT "\n|" MAKE "|/../main\n" SIGNED END, "has no end" },
	{ CERT "\n|" MAKE "\n|" END, "no signature" },
	{ CERT "\n|" MAKE "\n||$PACK", "certificate is cut short" },
	{ CERT "\n|" MAKE "\n" SIGNED "push-cert-end\n|" STRAY "||$PACK", "follows its cert" },
};

Test(git_commands, each_push_gets_its_verdict)
{
	for (size_t i = 0; i < ARRAY_SIZE(pushes); i++) {
		_cleanup_buffer_ struct buffer body = spell(pushes[i][0]);
		_cleanup_(trial_free) struct trial trial = {};
		const char *verdict = "passes";

		run_trial(&trial, body.data, body.size, 1);
		if (!trial_passes(&trial))
			verdict = trial.fault ?: trial.is_refused ? "refused" : "asks";
		cr_expect(strstr(verdict, pushes[i][1]), "%s: %s", pushes[i][0], verdict);
	}
}

Test(git_commands, a_damaged_push_is_judged_the_same_in_any_pieces)
{
	for (uint64_t seed = 1; seed <= 4000; seed++) {
		uint64_t state = seed;
		_cleanup_buffer_ struct buffer body = spell(SAMPLE_PICK(&state, pushes)[0]);

		for (uint32_t changes = sample_random(&state, 3); changes && body.size; changes--)
			body.data[sample_random(&state, body.size)] =
				SAMPLE_PICK(&state, "01a \n/");
		cr_assert(push_holds_up(body.data, body.size), "seed %lu", seed);
	}
}

Test(git_commands, too_many_are_refused_and_a_long_refusal_keeps_its_framing)
{
	_cleanup_buffer_ struct buffer body = spell(MAKE "^side-band-64k|"), report = {};
	_cleanup_(trial_free) struct trial trial = {};
	struct pkt line = {};
	size_t lines = 0;

	while (body.size <= UPDATES_SIZE_MAX)
		pkt_printf(&body, MAKE);
	run_trial(&trial, body.data, body.size, 65536);
	cr_expect(strstr(trial.fault, "1 MiB"));
	updates_write_refusal(&trial.updates, "no", &report);
	for (size_t at = 0; at < report.size; lines++) {
		int length = pkt_read(report.data + at, report.size - at, &line);

		cr_assert(length > 0 && (!line.text || *line.text == 1));
		at += length;
	}
	cr_expect(lines > 3 && !line.text);
}

Test(git_descent, only_an_empty_pack_after_an_acknowledgement_is_proof)
{
	static const struct {
		const char *reply;
		enum descent expected;
	} replies[] = {
		{ "ACK " ONE " common\n|ACK " ONE "\n|\1PACK^^^\2^^^^|", DESCENT_PROVEN },
		{ "ACK " ONE "\n|\2hello|\1|\1PACK^^^|\1\2^^^^abc|", DESCENT_PROVEN },
		{ "ACK " ONE "\n|\1PACK^^^\2^^^|", DESCENT_OPEN },
		{ "ACK " ONE "\n|\1PACK^^^\2^^^\1|", DESCENT_UNPROVEN },
		{ "ACK " ONE "\n|\1PACK^^^\2\1^^^|", DESCENT_UNPROVEN },
		{ "ACK " ONE "\n|\2PACK^^^\2^^^^||", DESCENT_UNPROVEN },
		{ "ACK " ONE "\n|\3failed|", DESCENT_UNPROVEN },
		{ "\1PACK^^^\2^^^^|", DESCENT_UNPROVEN },
		{ "NAK\n|", DESCENT_UNPROVEN },
		{ "ERR not our ref|", DESCENT_UNPROVEN },
		{ "$<html>", DESCENT_UNPROVEN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		_cleanup_buffer_ struct buffer reply = spell(replies[i].reply);

		cr_expect_eq(descent_read_reply(reply.data, reply.size), replies[i].expected,
		             "reply %zu", i);
	}
}

Test(git_target, what_a_server_might_take_for_gits_is_never_left_to_requests)
{
	static const struct {
		const char *method, *path, *query;
		enum git_service service;
	} requests[] = {
		{ "POST", "/Acme/App.git/git-receive-pack", "", GIT_PUSH },
		{ "POST", "/acme/app/git-upload-pack", "", GIT_FETCH },
		{ "GET", "/acme/app.git/info/refs", "service=git-receive-pack", GIT_ADVERTISE },
		{ "GET", "/acme/app.git/info/refs", "", GIT_FILE },
		{ "GET", "/acme/app/objects/ab/cdef", "", GIT_FILE },
		{ "GET", "/acme/app/HEAD", "", GIT_FILE },
		{ "POST", "/acme/app.git/info/lfs/objects/batch", "", GIT_LFS },
		{ "PUT", "/acme/app.git/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app.git/git-receive-pack", "a=b", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/git-receive-pack/", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/git-receive-pack;a", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/GIT-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/git%252Dreceive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme%2Fapp/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/.git/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app.git.git/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app.git/x/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/git-receive-pack", "", GIT_AMBIGUOUS },
		{ "POST", "/acme/app/git-upload-archive", "", GIT_AMBIGUOUS },
		{ "POST", "/cgi", "path=a/git%2dreceive-pack", GIT_AMBIGUOUS },
		{ "GET", "/acme/app/info/refs", "service=git-upload-pack&a", GIT_AMBIGUOUS },
		{ "PUT", "/acme/app.git/refs/heads/main", "", GIT_AMBIGUOUS },
		{ "PUT", "/acme/app/objects/ab/cdef", "", GIT_AMBIGUOUS },
		{ "GET", "/", "", GIT_NONE },
		{ "POST", "/api/v4/projects/1/merge_requests", "", GIT_NONE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		struct git_target target =
			git_target_of(requests[i].method, requests[i].path, requests[i].query);

		cr_expect_eq(target.service, requests[i].service, "%s", requests[i].path);
		if (target.service >= GIT_FILE)
			cr_expect_str_eq(target.repository, "acme/app");
	}
}
