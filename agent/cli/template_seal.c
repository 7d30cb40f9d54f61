/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw template seal`: from the command line to a plan. */
#include <sys/stat.h>

#include "agent/cli/cli.h"
#include "agent/cli/template.h"
#include "agent/sealed/seal.h"
#include "agent/template/store.h"
#include "agent/workspace/tree.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/text.h"

#define WORD_MAX 128

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw template seal DIR --platform P --broker URL --broker-ca FILE\n"
		 "                               [OPTION]... -- COMMAND...\n"
		 "\n"
		 "Makes a confidential guest in the new folder DIR, for `template import` on a\n"
		 "host that you do not trust. Prints its kernel's command line. Root only.\n"
		 "\n"
		 "  --platform snp|tdx\n"
		 "  --broker URL            the key broker, as https://NAME[:PORT]\n"
		 "  --broker-ca FILE        the only authority that the guest takes for it\n"
		 "  --image REF             the command's root, encrypted: an OCI image,\n"
		 "  --folder DIR            or a folder; with neither it is the public disk\n"
		 "  --weights DIR           encrypted, and shown at /weights\n"
		 "  --key RESOURCE          with those three: the broker's name for their key,\n"
		 "  --key-file FILE         and a new file to write that key to\n"
		 "  --secret RESOURCE=NAME  the broker gives /run/secrets/NAME; repeatable\n"
		 "  --env NAME=VALUE        for the command; the host can read it; repeatable\n"
		 "  --public DIR            files that the host may read but cannot change\n"
		 "  --prepare PATH          a program among them, run first as the guest's root\n"
		 "  --gpu-attester PATH     one that prints NVIDIA's token for a nonce\n"
		 "  --attester PATH         one that prints evidence, in place of the kernel\n"
		 "  --kernel FILE           a bzImage, with its modules\n"
		 "  --firmware FILE         else the host's is used, and measured\n"
		 "  --memory SIZE           1GiB by default\n"
		 "  --cpus N                1 by default\n"
		 "  --allow-secret ID       accept one finding in the public disk; repeatable\n",
	.options =
		(const struct option[]){
			{ "platform", required_argument, NULL, 'P' },
			{ "broker", required_argument, NULL, 'b' },
			{ "broker-ca", required_argument, NULL, 'B' },
			{ "image", required_argument, NULL, 'i' },
			{ "folder", required_argument, NULL, 'f' },
			{ "weights", required_argument, NULL, 'w' },
			{ "key", required_argument, NULL, 'K' },
			{ "key-file", required_argument, NULL, 'o' },
			{ "secret", required_argument, NULL, 's' },
			{ "env", required_argument, NULL, 'e' },
			{ "public", required_argument, NULL, 'p' },
			{ "prepare", required_argument, NULL, 'r' },
			{ "gpu-attester", required_argument, NULL, 'g' },
			{ "attester", required_argument, NULL, 'a' },
			{ "kernel", required_argument, NULL, 'k' },
			{ "firmware", required_argument, NULL, 'F' },
			{ "memory", required_argument, NULL, 'm' },
			{ "cpus", required_argument, NULL, 'c' },
			{ "allow-secret", required_argument, NULL, 'S' },
			{},
		},
};

/* What these point to lives until the process exits. */
static struct seal_plan plan;
static const char *platform, *memory, *cpus;

static int parse_arguments(int argc, char **argv, struct error *err)
{
	const char **const texts[UINT8_MAX] = {
		['P'] = &platform,
		['b'] = &plan.broker,
		['B'] = &plan.authority,
		['i'] = &plan.image,
		['f'] = &plan.folder,
		['w'] = &plan.weights,
		['K'] = &plan.key,
		['o'] = &plan.key_file,
		['r'] = &plan.prepare,
		['a'] = &plan.attester,
		['p'] = &plan.public_folder,
		['k'] = &plan.kernel,
		['g'] = &plan.gpu_attester,
		['F'] = &plan.firmware,
		['m'] = &memory,
		['c'] = &cpus,
	};
	struct strings *const lists[UINT8_MAX] = {
		['s'] = &plan.secrets, ['e'] = &plan.variables, ['S'] = &plan.allowed_secrets
	};

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (!*optarg || (texts[option] && *texts[option]))
			return error_set(err, EINVAL, "--%s is %s",
			                 template_option(&parser, option),
			                 *optarg ? "given twice" : "empty");
		if (lists[option])
			strings_add(lists[option], xstrdup(optarg));
		else
			*texts[option] = optarg;
	}
	if (argc < optind + 2 || !*argv[optind])
		return error_set(err, EINVAL,
		                 "give a new folder and, after --, the guest's command");
	plan.out = argv[optind];
	plan.argv = (const char *const *)&argv[optind + 1];
	return 0;
}

static bool is_resource(const char *text, size_t size)
{
	_cleanup_free_ char *copy = xstrndup(text, size);
	char *rest = copy, *part;
	int parts = 0;

	while ((part = strsep(&rest, "/")) && store_is_name(part, WORD_MAX))
		parts++;
	return !part && parts == 3;
}

static int check_names(struct error *err)
{
	if (plan.key && !is_resource(plan.key, strlen(plan.key)))
		return error_set(err, EINVAL, "--key is REPOSITORY/TYPE/TAG, not '%s'", plan.key);
	for (size_t i = 0; i < plan.secrets.count; i++) {
		const char *text = plan.secrets.items[i], *sign = strchr(text, '=');

		/* Not quoted, since it may be the secret itself. */
		if (!sign || !is_resource(text, sign - text) || !store_is_name(sign + 1, WORD_MAX))
			return error_set(err, EINVAL, "--secret is REPOSITORY/TYPE/TAG=NAME");
	}
	for (size_t i = 0; i < plan.variables.count; i++)
		if (*plan.variables.items[i] == '=' || !strchr(plan.variables.items[i], '='))
			return error_set(err, EINVAL, "--env is NAME=VALUE");
	return 0;
}

static int check_combination(struct error *err)
{
	Attest__Platform named = attestation_platform_named(platform ?: "");
	bool encrypts = plan.image || plan.folder || plan.weights;

	if (named != ATTEST__PLATFORM__PLATFORM_SNP && named != ATTEST__PLATFORM__PLATFORM_TDX)
		return error_set(err, EINVAL, "give --platform snp or --platform tdx");
	plan.platform = attestation_platform_name(named);
	if (!plan.broker || !plan.authority || !text_starts_with(plan.broker, "https://"))
		return error_set(err, EINVAL, "give --broker https://NAME and --broker-ca FILE");
	if (plan.image && plan.folder)
		return error_set(err, EINVAL, "give --image or --folder, not both");
	if (!plan.image && !plan.folder && !plan.public_folder)
		return error_set(err, EINVAL, "the command needs --image, --folder or --public");
	if (encrypts != !!plan.key || encrypts != !!plan.key_file)
		return error_set(err, EINVAL,
		                 "--key and --key-file go with --image, --folder or --weights");
	if (!plan.key && !plan.secrets.count)
		return error_set(
			err, EINVAL,
			"without an encrypted disk or a --secret, no key broker would judge "
			"the guest, and its host could run it unprotected");
	return check_names(err);
}

/* Its last part need not exist. */
static int place_output(const char **path, struct error *err)
{
	char *given = xstrdup(*path);
	_cleanup_free_ char *parent = NULL, *real = NULL;

	for (size_t end = strlen(given); end > 1 && given[end - 1] == '/';)
		given[--end] = '\0';
	*path = given;
	parent = strchr(given, '/') ? xstrndup(given, strrchr(given, '/') + 1 - given) : NULL;
	real = realpath(parent ?: ".", NULL);
	if (!real)
		return error_errno(err, errno, "cannot make %s", given);
	*path = path_join(real, given + strlen(parent ?: ""));
	free(given);
	return 0;
}

static int place_source(const char *option, const char **path, mode_t type, struct error *err)
{
	int r = template_resolve(option, *path, type, path, err);

	if (r < 0 || !*path || type != S_IFDIR)
		return r;
	if (!strcmp(*path, "/") || text_path_below(plan.out, *path) ||
	    (plan.key_file && text_path_below(plan.key_file, *path)))
		return error_set(err, EINVAL, "--%s %s would hold the guest or its key", option,
		                 *path);
	return 0;
}

static int check_program(const char *option, const char *path, struct error *err)
{
	_cleanup_free_ char *here = xasprintf("%s%s", plan.public_folder ?: "", path ?: "");
	struct stat status;

	if (path && (!plan.public_folder || *path != '/' || lstat(here, &status) < 0))
		return error_set(err, EINVAL, "--%s %s is not an absolute path inside --public",
		                 option, path);
	return 0;
}

/* An image's reference need not be a path. */
static int check_hidden(const char *option, const char *source, struct error *err)
{
	_cleanup_free_ char *path = source && plan.public_folder ? realpath(source, NULL) : NULL;

	if (path && text_path_below(path, plan.public_folder))
		return error_set(err, EINVAL, "--%s %s is inside --public, which the host can read",
		                 option, path);
	return 0;
}

static int read_paths(struct error *err)
{
	int r = place_output(&plan.out, err);

	if (!r && plan.key_file)
		r = place_output(&plan.key_file, err);
	r = r ?: place_source("broker-ca", &plan.authority, S_IFREG, err);
	r = r ?: place_source("kernel", &plan.kernel, S_IFREG, err);
	r = r ?: place_source("firmware", &plan.firmware, S_IFREG, err);
	r = r ?: place_source("public", &plan.public_folder, S_IFDIR, err);
	r = r ?: place_source("folder", &plan.folder, S_IFDIR, err);
	r = r ?: place_source("weights", &plan.weights, S_IFDIR, err);
	r = r ?: check_hidden("image", plan.image, err);
	r = r ?: check_hidden("folder", plan.folder, err);
	r = r ?: check_hidden("weights", plan.weights, err);
	r = r ?: check_program("prepare", plan.prepare, err);
	r = r ?: check_program("attester", plan.attester, err);
	return r ?: check_program("gpu-attester", plan.gpu_attester, err);
}

int command_template_seal(int argc, char **argv)
{
	_cleanup_free_ char *command_line = NULL;
	struct error err;
	int r;

	plan.state_dir = cli_state_dir();
	if (parse_arguments(argc, argv, &err) < 0 || check_combination(&err) < 0 ||
	    template_read_machine(cpus, memory, &plan.cpus, &plan.memory_bytes, &err) < 0 ||
	    template_require_root(NULL, &err) < 0 || read_paths(&err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	r = seal_guest(&plan, &command_line, &err);
	if (r < 0)
		return cli_fail(r == -ECANCELED ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
		                err.message);
	puts(command_line);
	return EXIT_SUCCESS;
}
