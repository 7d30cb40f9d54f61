/* SPDX-License-Identifier: Apache-2.0 */
/* open_image STATE_DIR UID REFERENCE: image_open() without a sandbox around it. */
#include "agent/cli/cli.h"
#include "agent/image/image.h"
#include "agent/paths/paths.h"

int main(int argc, char **argv)
{
	_cleanup_(image_free) struct image image = {};
	_cleanup_free_ char *directory = get_current_dir_name();
	struct identity user = {};
	json_t *environment;
	struct error err;

	if (argc != 4)
		return cli_fail(EXIT_BAD_INPUT, "usage: open_image STATE_DIR UID REFERENCE");
	user.uid = user.gid = strtoul(argv[2], NULL, 10);
	if (image_open(&(struct image_request){ .reference = argv[3],
	                                        .directory = directory,
	                                        .user = &user,
	                                        .state_dir = argv[1],
	                                        .lib_dir = paths_lib_dir() },
	               &image, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	environment = json_array();
	for (char **entry = image.environment; *entry; entry++)
		json_array_append_new(environment, json_string(*entry));
	cli_print_json(json_pack("{ss ss so}", "root", image.root, "digest", image.digest,
	                         "environment", environment));
	return EXIT_SUCCESS;
}
