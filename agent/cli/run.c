/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw run`: from the command line to a request. */
#include <sys/stat.h>

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/cli/run_audit.h"
#include "agent/cli/run_setup.h"
#include "agent/loader/allow.h"
#include "agent/loader/policy_input.h"
#include "agent/run/explain.h"
#include "agent/run/session.h"
#include "base/alloc.h"
#include "base/strings.h"

static const struct cli_parser parser = {
	.usage =
		"Usage: corpoclaw run (--policy FILE | --profile NAME) [OPTION]... -- COMMAND...\n"
		"\n"
		"Runs the command in a sandbox. Exits with its status, with 137 after a kill, and\n"
		"with 125 if CorpoClaw itself fails. A confidential guest has its own command.\n"
		"\n"
		"  --policy FILE     the policy\n"
		"  --profile NAME    a policy that comes with CorpoClaw; may be repeated\n"
		"  --allow HOST      also allow TLS to HOST or HOST:PORT; may be repeated\n"
		"  --audit           let it reach any public host, to learn a policy from\n"
		"  --ask             deny an unlisted name and ask, in place of a kill\n"
		"  --setup SCRIPT    run that first, in the phase `setup`\n"
		"  --setup-profile NAME\n"
		"                    a profile whose hosts are open for that phase alone\n"
		"  --runtime NAME    auto (the default), cloud-hypervisor, firecracker, qemu,\n"
		"                    gvisor, runc, or a class of Kata's such as kata-clh\n"
		"  --workspace DIR   the folder to work in; by default the current one\n"
		"  --image REF       an OCI image in place of the host's system folders\n"
		"  --task ID         a name for the job, for the log and for `kill --task`\n"
		"  --tenant T        root only: the tenant in the log\n"
		"  --user U          root only: the user in the log\n"
		"  --as ACCOUNT      root only: run with that account's file rights and home\n"
		"  --template NAME   start a virtual machine from that template's snapshot\n"
		"  --cold            boot the template afresh instead\n"
		"  --accel kvm|tcg   tcg has qemu emulate the processor, which is no boundary\n"
		"  --detach          print the sandbox's id and return; see `corpoclaw attach`\n"
		"  --tty             with --detach: a terminal, though the caller has none\n"
		"  --detach-keys K   what detaches at a terminal: ctrl-p,ctrl-q, others, or none\n"
		"  --explain         say which runtime it would get, and why; runs nothing\n"
		"  --json            with --explain: as JSON\n",
	.options =
		(const struct option[]){
			{ "policy", required_argument, NULL, 'p' },
			{ "profile", required_argument, NULL, 'P' },
			{ "allow", required_argument, NULL, 'H' },
			{ "audit", no_argument, NULL, 'L' },
			{ "ask", no_argument, NULL, 'K' },
			{ "setup", required_argument, NULL, 'S' },
			{ "setup-profile", required_argument, NULL, 'U' },
			{ "runtime", required_argument, NULL, 'r' },
			{ "workspace", required_argument, NULL, 'w' },
			{ "image", required_argument, NULL, 'i' },
			{ "task", required_argument, NULL, 't' },
			{ "tenant", required_argument, NULL, 'T' },
			{ "user", required_argument, NULL, 'u' },
			{ "as", required_argument, NULL, 'a' },
			{ "accel", required_argument, NULL, 'x' },
			{ "template", required_argument, NULL, 'm' },
			{ "cold", no_argument, NULL, 'c' },
			{ "detach", no_argument, NULL, 'd' },
			{ "tty", no_argument, NULL, 'y' },
			{ "detach-keys", required_argument, NULL, 'k' },
			{ "explain", no_argument, NULL, 'E' },
			{ "json", no_argument, NULL, 'J' },
			{},
		},
	.bad_usage_status = EXIT_OWN_FAILURE,
	.stop_at_operand = 1,
};

/* What the request points to lives until the process exits. */
static Corpoclaw__RunRequest request = CORPOCLAW__RUN_REQUEST__INIT;
static Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;
static char *detach_keys;
static bool audit, detach, tty, explain, json;

static int parse_arguments(int argc, char **argv, struct error *err)
{
	char **const texts[UINT8_MAX] = {
		['p'] = &input.path,        ['r'] = &request.runtime, ['w'] = &request.workspace,
		['i'] = &request.image,     ['t'] = &request.task,    ['T'] = &request.tenant,
		['u'] = &request.user,      ['a'] = &request.account, ['x'] = &request.accel,
		['m'] = &request.template_, ['k'] = &detach_keys,
	};
	static struct strings profiles, hosts;
	struct run_setup setup = {};
	int option;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		if (option == 'p' && *input.path)
			return error_set(
				err, EINVAL,
				"--policy is given twice; one file can `extends` the other");
		/* As an unset variable gives it, and the run would then be no machine's. */
		if (option == 'm' && !*optarg)
			return error_set(err, EINVAL, "--template is empty");
		if (option == 'P')
			strings_add(&profiles, optarg);
		else if (option == 'H')
			strings_add(&hosts, optarg);
		else if (option == 'K')
			policy_input_add(&input,
			                 json_pack("{s{ss}}", "egress", "on_violation", "ask"));
		else if (option == 'S')
			strings_add(&setup.scripts, xstrdup(optarg));
		else if (option == 'U')
			strings_add(&setup.profiles, xstrdup(optarg));
		else if (option == 'c')
			request.template_use = CORPOCLAW__TEMPLATE_USE__TEMPLATE_COLD;
		else if (option == 'd')
			detach = true;
		else if (option == 'y')
			tty = true;
		else if (option == 'L')
			audit = true;
		else if (option == 'E')
			explain = true;
		else if (option == 'J')
			json = true;
		else
			*texts[option] = optarg;
	}
	if (run_setup_add(&setup, &input, err) < 0)
		return -EINVAL;
	input.profiles = (char **)strings_list(&profiles);
	input.n_profiles = profiles.count;
	for (int i = optind; i < argc; i++)
		*ARRAY_PUSH(request.argv, request.n_argv) = message_bytes(argv[i]);

	if (audit)
		run_audit_prepare(&request, &input);
	if (!*input.path && !input.n_profiles)
		return error_set(err, EINVAL,
		                 "give --policy FILE or --profile NAME; `--profile offline` allows "
		                 "no network, and --audit any");
	if (allow_add(&input, strings_list(&hosts), err) < 0)
		return -EINVAL;
	if (tty && !detach)
		return error_set(err, EINVAL, "--tty goes with --detach");
	if (session_use_keys(detach_keys, err) < 0)
		return -EINVAL;
	if (json && !explain)
		return error_set(err, EINVAL, "--json goes with --explain");
	request.without_command = !request.n_argv && !explain && *request.template_;
	if (request.without_command && *request.workspace)
		return error_set(
			err, EINVAL,
			"give the command to run, after --; a confidential guest has its own, "
			"but takes no --workspace, as the host would see it");
	if (request.without_command)
		*ARRAY_PUSH(request.argv, request.n_argv) = message_bytes("(sealed)");
	if (!request.n_argv && !explain)
		return error_set(err, EINVAL, "give the command to run, after --");
	if (*request.accel && strcmp(request.accel, "kvm") != 0 &&
	    strcmp(request.accel, "tcg") != 0)
		return error_set(err, EINVAL, "--accel is kvm or tcg, not '%s'", request.accel);
	return 0;
}

/* Compiling here finds the policy's files, and the only variables that need to leave this process.
 */
static int add_policy(struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;

	int r = policy_input_gather(&input, &policy, err);

	request.policy = &input;
	for (size_t i = 0; !r && i < policy->environment_count; i++) {
		const struct policy_variable *variable = &policy->environment[i];
		const char *value = variable->value ? NULL : getenv(variable->name);

		if (value)
			*ARRAY_PUSH(request.environment, request.n_environment) =
				message_bytes(xasprintf("%s=%s", variable->name, value));
	}
	return r;
}

static int add_workspace(struct error *err)
{
	const char *given = *request.workspace ? request.workspace : ".";
	struct stat status;

	request.directory = getcwd(NULL, 0) ?: "";
	request.home = realpath(getenv("HOME") ?: "", NULL) ?: "";
	request.workspace = realpath(given, NULL);
	if (!request.workspace || stat(request.workspace, &status) < 0)
		return error_errno(err, errno, "cannot use the workspace %s", given);
	if (!S_ISDIR(status.st_mode))
		return error_set(err, ENOTDIR, "the workspace %s is not a folder", given);
	request.workspace_inode = status.st_ino;

	/* Under sudo, in the caller's own folder, `~` is the caller's and not root's. */
	if (!*request.account)
		request.account = (char *)cli_sudo_account(status.st_uid);
	if (*request.account)
		request.home = "";
	return 0;
}

int command_run(int argc, char **argv)
{
	struct error err;
	int r = parse_arguments(argc, argv, &err);

	if (r < 0)
		return cli_fail(EXIT_OWN_FAILURE, "%s", err.message);
	if (add_policy(&err) < 0)
		return cli_fail_in_file(EXIT_OWN_FAILURE, &err);
	if (geteuid() == 0)
		request.dns = getenv("CORPOCLAW_DNS") ?: "";
	r = add_workspace(&err);
	request.detachable = true;
	if (!r && detach && !explain)
		r = session_start_detached(cli_state_dir(), &request, tty, &err);
	else if (!r)
		r = explain ? explain_run(cli_state_dir(), &request, json, &err)
		            : session_run(cli_state_dir(), &request, &err);
	if (audit && !explain && r >= 0 && r != EXIT_OWN_FAILURE)
		run_audit_say_next(&request);
	return r < 0 ? cli_fail(EXIT_OWN_FAILURE, "%s", err.message) : r;
}
