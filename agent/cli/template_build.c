/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw template build`: from the command line to a plan. */
#include <sys/stat.h>

#include "agent/cli/cli.h"
#include "agent/cli/template.h"
#include "agent/loader/policy_input.h"
#include "agent/template/build.h"
#include "agent/template/disk.h"
#include "agent/template/manifest.h"
#include "agent/template/secrets.h"
#include "agent/template/store.h"
#include "agent/template/template.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define MIB (UINT64_C(1) << 20)

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw template build NAME [OPTION]...\n"
		 "\n"
		 "Boots a virtual machine, warms it up and saves it, for `run --template NAME`.\n"
		 "Prints the template's digest. Root only.\n"
		 "\n"
		 "  --image REF         make the root disk from an OCI image,\n"
		 "  --folder DIR        or from a folder; with neither, a run's root is as on\n"
		 "                      the other runtimes\n"
		 "  --runtime NAME      qemu (the default), firecracker or cloud-hypervisor\n"
		 "  --accel kvm|tcg     kvm by default; tcg is no security boundary\n"
		 "  --kernel FILE       a vmlinuz or an ELF file, with its modules\n"
		 "  --memory SIZE       1GiB by default\n"
		 "  --cpus N            1 by default\n"
		 "  --disk SIZE         for a machine's writes to its root; 4GiB by default\n"
		 "  --warm-up COMMAND   for /bin/sh, as the guest's root; repeatable\n"
		 "  --policy FILE       the warm-up's policy\n"
		 "  --profile NAME      the same; offline by default; repeatable\n"
		 "  --workspace DIR     the warm-up's; its changes are discarded\n"
		 "  --clone-hook FILE   a program that each clone runs first; repeatable\n"
		 "  --tenant T          only this tenant may use it; repeatable\n"
		 "  --no-snapshot       do not boot it; each run then does\n"
		 "  --allow-secret ID   accept one finding of the scan; repeatable\n",
	.options =
		(const struct option[]){
			{ "image", required_argument, NULL, 'i' },
			{ "folder", required_argument, NULL, 'f' },
			{ "runtime", required_argument, NULL, 'r' },
			{ "accel", required_argument, NULL, 'x' },
			{ "kernel", required_argument, NULL, 'k' },
			{ "memory", required_argument, NULL, 'm' },
			{ "cpus", required_argument, NULL, 'c' },
			{ "disk", required_argument, NULL, 'd' },
			{ "warm-up", required_argument, NULL, 'W' },
			{ "policy", required_argument, NULL, 'p' },
			{ "profile", required_argument, NULL, 'P' },
			{ "workspace", required_argument, NULL, 'w' },
			{ "clone-hook", required_argument, NULL, 'H' },
			{ "tenant", required_argument, NULL, 'T' },
			{ "no-snapshot", no_argument, NULL, 'n' },
			{ "allow-secret", required_argument, NULL, 'S' },
			{},
		},
};

/* What these point to lives until the process exits. */
static Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;
static struct build_plan plan = { .policy = &input };
static struct strings profiles;
static const char *given[UINT8_MAX]; /* by an option's letter */

const char *template_option(const struct cli_parser *command, int letter)
{
	const struct option *option = command->options;

	while (option->val != letter)
		option++;
	return option->name;
}

static const char *option_name(int letter)
{
	return template_option(&parser, letter);
}

static int parse_arguments(int argc, char **argv, struct error *err)
{
	struct strings *const lists[UINT8_MAX] = {
		['W'] = &plan.warm_ups,        ['P'] = &profiles,
		['H'] = &plan.hooks,           ['T'] = &plan.tenants,
		['S'] = &plan.allowed_secrets,
	};

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option != 'n' && !*optarg)
			return error_set(err, EINVAL, "--%s is empty", option_name(option));
		if (lists[option])
			strings_add(lists[option], xstrdup(optarg));
		else if (given[option])
			return error_set(err, EINVAL, "--%s is given twice", option_name(option));
		given[option] = optarg ?: "";
	}
	if (argc != optind + 1)
		return error_set(err, EINVAL, "give one name for the template; see --help");
	plan.name = argv[optind];
	return store_check_name(plan.name, err);
}

static int refuse_any(const char *letters, const char *reason, struct error *err)
{
	for (; *letters; letters++)
		if (given[(int)*letters])
			return error_set(err, EINVAL, "--%s %s", option_name(*letters), reason);
	return 0;
}

static int check_combination(struct error *err)
{
	if (given['x'] && strcmp(given['x'], "kvm") != 0 && strcmp(given['x'], "tcg") != 0)
		return error_set(err, EINVAL, "--accel is kvm or tcg, not '%s'", given['x']);
	for (size_t i = 0; i < plan.allowed_secrets.count; i++) {
		const char *id = plan.allowed_secrets.items[i];

		/* Not quoted, since it may be the secret itself. */
		if (strlen(id) != SECRET_ID_LENGTH || id[strspn(id, "0123456789abcdefABCDEF")])
			return error_set(err, EINVAL,
			                 "--allow-secret takes the id of a finding: %d hex digits",
			                 SECRET_ID_LENGTH);
	}
	if (given['i'] && given['f'])
		return error_set(err, EINVAL, "give --image or --folder, not both");
	if (!given['i'] && !given['f'] &&
	    refuse_any("dH", "needs a root disk, from --image or --folder", err) < 0)
		return -EINVAL;
	return given['n'] ? refuse_any("WpPwr", "has no effect with --no-snapshot", err) : 0;
}

static int read_size(const char *option, const char *text, uint64_t least, uint64_t *bytes,
                     struct error *err)
{
	int r = text ? policy_parse_size(text, bytes, err) : 0;

	if (r < 0)
		return error_wrap(err, r, "--%s", option);
	if (*bytes < least || *bytes > TEMPLATE_BYTES_MAX)
		return error_set(err, EINVAL, "--%s is from %juMiB to 8TiB", option,
		                 (uintmax_t)(least / MIB));
	*bytes += -*bytes & (MIB - 1);
	return 0;
}

int template_read_machine(const char *cpus_given, const char *memory_given, uint32_t *cpus,
                          uint64_t *memory_bytes, struct error *err)
{
	char *end = "";
	long count = cpus_given ? strtol(cpus_given, &end, 10) : TEMPLATE_DEFAULT_CPUS;

	if (*end || count < 1 || count > TEMPLATE_CPUS_MAX)
		return error_set(err, EINVAL, "--cpus is a number from 1 to %d", TEMPLATE_CPUS_MAX);
	*cpus = count;
	*memory_bytes = TEMPLATE_DEFAULT_MEMORY;
	return read_size("memory", memory_given, TEMPLATE_MEMORY_MIN, memory_bytes, err);
}

static int read_machine(struct error *err)
{
	plan.runtime = given['n'] ? NULL : given['r'] ?: "qemu";
	plan.emulated = given['x'] && !strcmp(given['x'], "tcg");
	plan.disk_bytes = TEMPLATE_DEFAULT_DISK;
	return template_read_machine(given['c'], given['m'], &plan.cpus, &plan.memory_bytes, err)
	               ?: read_size("disk", given['d'], DISK_BYTES_MIN, &plan.disk_bytes, err);
}

int template_resolve(const char *option, const char *text, mode_t type, const char **path,
                     struct error *err)
{
	struct stat status;

	if (!text)
		return 0;
	*path = realpath(text, NULL);
	if (!*path || stat(*path, &status) < 0)
		return error_errno(err, errno, "--%s %s", option, text);
	if ((status.st_mode & S_IFMT) != type)
		return error_set(err, EINVAL, "--%s %s is not a %s", option, text,
		                 type == S_IFDIR ? "folder" : "file");
	return 0;
}

static int read_path(int letter, mode_t type, const char **path, struct error *err)
{
	return template_resolve(option_name(letter), given[letter], type, path, err);
}

static int read_paths(struct error *err)
{
	_cleanup_free_ char *state = realpath(cli_state_dir(), NULL);
	int r = read_path('k', S_IFREG, &plan.kernel, err) ?: read_path('f', S_IFDIR, &plan.folder, err) ?: read_path('w', S_IFDIR, &plan.workspace, err);

	plan.state_dir = cli_state_dir();
	plan.image = given['i'];
	if (r < 0 || !plan.folder)
		return r;
	if (file_is_same(plan.folder, "/"))
		return error_set(
			err, EINVAL,
			"--folder / would give every clone this host's files; leave it out, "
			"and a run sees the host's system folders");
	if (text_path_below(state ?: plan.state_dir, plan.folder) ||
	    file_is_same(plan.folder, plan.state_dir))
		return error_set(err, EINVAL, "--folder %s holds the state directory", given['f']);
	return 0;
}

static int gather_policy(struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;

	if (!given['p'] && !given['P'])
		strings_add(&profiles, xstrdup("offline"));
	input.path = (char *)(given['p'] ?: "");
	input.profiles = (char **)strings_list(&profiles);
	input.n_profiles = profiles.count;
	return policy_input_gather(&input, &policy, err);
}

int command_template_build(int argc, char **argv)
{
	_cleanup_free_ char *digest = NULL;
	struct error err;
	int r;

	if (parse_arguments(argc, argv, &err) < 0 || check_combination(&err) < 0 ||
	    read_machine(&err) < 0 || template_require_root(plan.name, &err) < 0 ||
	    read_paths(&err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (gather_policy(&err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	r = template_build(&plan, &digest, &err);
	if (r < 0)
		return cli_fail(r == -ECANCELED ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
		                err.message);
	puts(digest);
	return EXIT_SUCCESS;
}
