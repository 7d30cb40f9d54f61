/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw token`. Only a running sandbox's supervisor can tell a genuine one, or revoke it. */
#include "agent/cli/ask.h"
#include "agent/cli/commands.h"
#include "agent/cli/token_holder.h"
#include "agent/token/caveat.h"
#include "base/alloc.h"

static int ask(Corpoclaw__CredentialRequest *question, Corpoclaw__Reply **reply, struct error *err)
{
	int r;

	r = cli_ask(CLIENT_START_IF_SANDBOXES, AGENT_REQUEST(CREDENTIAL, .credential = question),
	            reply, err);
	if (!r && (*reply)->type_case != CORPOCLAW__REPLY__TYPE_CREDENTIAL)
		return error_set(err, EPROTO, "the answer is not about a token");
	return r;
}

static int print_verdict(const struct token *token, const char *objection, bool json)
{
	if (json)
		cli_print_json(json_pack("{sb ss ss?}", "valid", !*objection, "id", token_id(token),
		                         "objection", *objection ? objection : NULL));
	else if (*objection)
		printf("%s is not valid: %s\n", token_id(token), objection);
	else
		printf("%s is valid\n", token_id(token));
	return *objection ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

static int command_verify(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw token verify [TOKEN] [--sandbox ID] [--json]\n\n"
			 "Exits with 1 unless a running sandbox of yours has issued the token, and "
			 "it is\n"
			 "neither expired nor revoked.\n" TOKEN_OPERAND_USAGE "\n"
			 "  --sandbox ID     ask this one, and not the one that the token names\n",
		.options = (const struct option[]){ { "sandbox", required_argument, NULL, 's' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	Corpoclaw__CredentialRequest question = CORPOCLAW__CREDENTIAL_REQUEST__INIT;
	_cleanup_(token_freep) struct token *token = NULL;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	_cleanup_free_ char *text = NULL;
	const char *sandbox = NULL;
	bool json = false;
	struct error err;
	int r;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		json |= option == 'j';
		sandbox = option == 's' ? optarg : sandbox;
	}
	if (token_read_operand(argc, argv, &text, &token, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	question.sandbox = (char *)(sandbox ?: token_first_value(token, CAVEAT_SANDBOX) ?: "");
	question.type_case = CORPOCLAW__CREDENTIAL_REQUEST__TYPE_VERIFY;
	question.verify = text;
	r = ask(&question, &reply, &err);
	if (r == -ESRCH)
		return print_verdict(token, "no sandbox is running", json);
	if (r < 0 && r != -EREMOTE)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	return print_verdict(token, r < 0 ? err.message : reply->credential->objection, json);
}

static int command_revoke(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw token revoke ([TOKEN] | --id ID --sandbox ID) "
			 "[--json]\n\n"
			 "Ends a token, and all that were narrowed from it. The sandbox runs "
			 "on.\n" TOKEN_OPERAND_USAGE "\n"
			 "  --id ID          the token's id, as the log has it\n"
			 "  --sandbox ID     its sandbox, or the start of that id\n",
		.options = (const struct option[]){ { "id", required_argument, NULL, 'i' },
		                                    { "sandbox", required_argument, NULL, 's' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	Corpoclaw__CredentialRequest question = CORPOCLAW__CREDENTIAL_REQUEST__INIT;
	_cleanup_(token_freep) struct token *token = NULL;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	char *sandbox = NULL, *id = NULL;
	_cleanup_free_ char *text = NULL;
	bool json = false;
	struct error err;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		json |= option == 'j';
		sandbox = option == 's' ? optarg : sandbox;
		id = option == 'i' ? optarg : id;
	}
	if (!id != !sandbox || (id && optind < argc))
		return cli_fail(EXIT_BAD_INPUT, "give a token, or else both --id and --sandbox");
	if (id && !token_is_id(id))
		return cli_fail(EXIT_BAD_INPUT, "--id takes %d digits of 0-9 and a-f",
		                TOKEN_ID_LENGTH);
	if (!id && token_read_operand(argc, argv, &text, &token, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (id) {
		question.sandbox = sandbox;
		question.type_case = CORPOCLAW__CREDENTIAL_REQUEST__TYPE_REVOKE_ID;
		question.revoke_id = id;
	} else {
		question.sandbox = (char *)(token_first_value(token, CAVEAT_SANDBOX) ?: "");
		question.type_case = CORPOCLAW__CREDENTIAL_REQUEST__TYPE_REVOKE;
		question.revoke = text;
	}
	if (ask(&question, &reply, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	if (json)
		cli_print_json(json_pack("{ss ss}", "revoked", reply->credential->token_id,
		                         "sandbox", reply->credential->sandbox));
	else
		printf("revoked %s in sandbox %s\n", reply->credential->token_id,
		       reply->credential->sandbox);
	return EXIT_SUCCESS;
}

int command_token(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		TOKEN_HOLDER_COMMANDS,
		{ "verify", command_verify, "ask a token's sandbox whether it is still good" },
		{ "revoke", command_revoke, "end a token, and all that were narrowed from it" },
		{},
	};

	return cli_dispatch("corpoclaw token", commands, argc, argv);
}
