/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw template import`: a sealed guest becomes a template of this host's. */
#include <fcntl.h>

#include "agent/cli/cli.h"
#include "agent/cli/template.h"
#include "agent/sealed/folder.h"
#include "agent/template/build.h"
#include "agent/template/store.h"
#include "base/alloc.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw template import NAME DIR [--tenant T]...\n"
		 "\n"
		 "Copies a confidential guest that `template seal` has made, for `run --template\n"
		 "NAME` under a policy with `confidential`. Prints the digest. Root only.\n"
		 "\n"
		 "  --tenant T  only this tenant may use it; repeatable\n",
	.options = (const struct option[]){ { "tenant", required_argument, NULL, 'T' }, {} },
};

static int import(struct build_plan *plan, const char *folder, char **digest, struct error *err)
{
	_cleanup_close_ int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_auto_t *json = NULL;
	struct sealed_guest guest;
	int r;

	if (dir < 0)
		return error_errno(err, errno, "cannot open %s", folder);
	r = sealed_guest_read(dir, &json, &guest, err);
	if (r < 0)
		return error_wrap(err, r, "%s", folder);
	plan->sealed = &guest;
	plan->sealed_dir = dir;
	plan->cpus = guest.cpus;
	plan->memory_bytes = guest.memory_bytes;
	r = template_build(plan, digest, err);
	plan->sealed = NULL;
	return r;
}

int command_template_import(int argc, char **argv)
{
	static struct build_plan plan;
	_cleanup_free_ char *digest = NULL;
	struct error err;

	while (cli_next_option(&parser, argc, argv) >= 0) {
		if (!*optarg)
			return cli_fail(EXIT_BAD_INPUT, "--tenant is empty");
		strings_add(&plan.tenants, xstrdup(optarg));
	}
	if (argc != optind + 2)
		return cli_fail(EXIT_BAD_INPUT, "give a name and a sealed folder; see --help");
	plan.name = argv[optind];
	plan.state_dir = cli_state_dir();
	if (store_check_name(plan.name, &err) < 0 || template_require_root(plan.name, &err) < 0 ||
	    import(&plan, argv[optind + 1], &digest, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	puts(digest);
	return EXIT_SUCCESS;
}
