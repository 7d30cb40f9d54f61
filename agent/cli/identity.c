/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw identity`. */
#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/identity/bundle.h"
#include "agent/identity/renewal.h"
#include "base/clock.h"
#include "evidence/event_time.h"

/* The agent may have been given another file than the one that this process would read. */
static int find_settings(Corpoclaw__IdentitySettings **out, struct error *err)
{
	Corpoclaw__IdentityRequest identity = CORPOCLAW__IDENTITY_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	int r;

	r = cli_ask(CLIENT_START, AGENT_REQUEST(IDENTITY, .identity = &identity), &reply, err);
	if (r < 0)
		return r;
	if (reply->type_case != CORPOCLAW__REPLY__TYPE_IDENTITY)
		return error_set(err, EPROTO, "the answer is not about identities");
	*out = TAKE_PTR(reply->identity);
	return 0;
}

/* A job that publishes the bundle thereby keeps SPIRE's intermediate fresh, and hears of trouble.
 */
static int open_fresh(const Corpoclaw__IdentitySettings *settings, Corpoclaw__Authority **out,
                      struct error *err)
{
	struct authority_place place = { settings, cli_state_dir(), 0 };
	struct renewal renewal = {};
	struct error trouble;
	int renewed = 0, r;

	if (*settings->spire_server)
		renewed = renewal_start(&renewal, settings, place.state_dir, &trouble);
	renewed = renewed ?: renewal_finish(&renewal, 2 * SPIRE_PATIENCE_MS, &trouble);
	place.now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	r = authority_open(&place, out, err);
	if (r < 0 || !renewed)
		return r;
	if (!authority_signer(*out, place.now))
		return error_set(err, renewed, "%s", trouble.message);
	cli_fail(0, "warning: this is the last bundle that was fetched: %s", trouble.message);
	return 0;
}

static int command_trust_bundle(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw identity bundle [--json]\n\n"
			 "Prints the CA certificates that this node's SVIDs lead to, as PEM.\n\n"
			 "  --json           as a SPIFFE bundle, which is a JWK set\n",
		.options = cli_json_option,
	};
	_cleanup_message_ Corpoclaw__IdentitySettings *settings = NULL;
	_cleanup_authority_ Corpoclaw__Authority *authority = NULL;
	bool json = cli_only_json(&parser, argc, argv);
	_cleanup_buffer_ struct buffer pem = {};
	json_t *set = NULL;
	struct error err;
	int r = find_settings(&settings, &err);

	r = r ?: open_fresh(settings, &authority, &err);
	if (!r)
		r = json ? trust_bundle_json(authority, &set, &err)
		         : trust_bundle_pem(authority, &pem, &err);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	if (json)
		cli_print_json(set);
	else
		fputs(pem.data, stdout);
	return EXIT_SUCCESS;
}

static void print_svid(const Corpoclaw__CredentialAnswer *answer, bool json)
{
	const struct time_text expires = event_time_format(answer->expires_ns, 0);

	if (json)
		cli_print_json(json_pack("{ss ss ss ss}", "sandbox", answer->sandbox, "spiffe_id",
		                         answer->spiffe_id, "expires", expires.text, "chain",
		                         answer->chain));
	else
		printf("%s\nexpires %s\n%s", answer->spiffe_id, expires.text, answer->chain);
}

static int command_show(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw identity show SANDBOX [--json]\n\n"
			 "Prints a running sandbox's SPIFFE ID and its certificate chain, never "
			 "the key.\n",
		.options = cli_json_option,
	};
	Corpoclaw__CredentialRequest question = CORPOCLAW__CREDENTIAL_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = cli_wants_json(&parser, argc, argv);
	struct error err;
	int r;

	if (argc - optind != 1)
		return cli_fail(EXIT_BAD_INPUT, "name one sandbox; `corpoclaw ps` lists them");
	question.sandbox = argv[optind];
	question.type_case = CORPOCLAW__CREDENTIAL_REQUEST__TYPE_SVID;
	question.svid = true;
	r = cli_ask(CLIENT_START_IF_SANDBOXES, AGENT_REQUEST(CREDENTIAL, .credential = &question),
	            &reply, &err);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s",
		                r == -ESRCH ? "no sandbox is running" : err.message);
	print_svid(reply->credential, json);
	return EXIT_SUCCESS;
}

int command_identity(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "bundle", command_trust_bundle,
		  "print what a server must trust to accept our SVIDs" },
		{ "show", command_show, "print a sandbox's SVID" },
		{},
	};

	return cli_dispatch("corpoclaw identity", commands, argc, argv);
}
