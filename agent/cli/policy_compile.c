/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/stat.h>

#include "agent/cli/policy.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "policy-compiler/image.h"

#define DEFAULT_OUTPUT "policy.image"

/* The four arrays of struct policy_image follow. docs/policy.md describes the file. */
struct image_header {
	char magic[8];
	uint32_t version;
	uint32_t header_size;
	uint8_t digest[POLICY_DIGEST_SIZE];
	struct policy_settings settings;
	uint32_t target_count;
	uint32_t name_count;
};

static void encode_image(const struct policy *policy, const struct policy_image *image,
                         struct buffer *out)
{
	const struct target_table *targets = &image->targets;
	struct image_header header = {
		.magic = { 'C', 'C', 'P', 'O', 'L', 'I', 'C', 'Y' },
		.version = POLICY_MAPS_VERSION,
		.header_size = sizeof(header),
		.settings = policy->settings,
		.target_count = targets->count,
		.name_count = image->name_count,
	};

	memcpy(header.digest, policy->digest, sizeof(header.digest));
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, targets->keys, targets->count * sizeof(*targets->keys));
	buffer_append(out, targets->values, targets->count * sizeof(*targets->values));
	buffer_append(out, image->names, image->name_count * sizeof(*image->names));
	buffer_append(out, image->name_scopes, image->name_count * sizeof(*image->name_scopes));
}

/* A device, a pipe or a symlink is written through; renaming over /dev/null would replace it. */
static int write_output(const char *path, const struct buffer *bytes)
{
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
		return file_replace(AT_FDCWD, path, bytes->data, bytes->size, 0666, false);
	fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? -errno : fd_write_all(fd, bytes->data, bytes->size);
}

int command_policy_compile(int argc, char **argv)
{
	static const struct option options[] = {
		POLICY_OPTIONS,
		{ "output", required_argument, NULL, 'o' },
		{},
	};
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw policy compile FILE [-o OUT] [--json]\n\n"
			 "Writes the contents of the kernel's maps for a policy into one file.\n\n"
			 "  -o, --output OUT where to write it (default: " DEFAULT_OUTPUT
			 ")\n" POLICY_USAGE,
		.options = options,
	};
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_(policy_image_free) struct policy_image image = {};
	_cleanup_buffer_ struct buffer bytes = {};
	struct policy_request request = {};
	const char *output = DEFAULT_OUTPUT;
	int r;

	/* The shared parser knows long options only. */
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (!strcmp(argv[i], "-o"))
			argv[i++] = "--output";
	while (policy_request_next(&request, &parser, argc, argv) == 'o')
		output = optarg;
	if (request.path && file_is_same(request.path, output))
		return cli_fail(EXIT_BAD_INPUT, "%s is the policy itself; choose another output",
		                output);
	if (policy_request_load(&request, &policy) < 0)
		return EXIT_BAD_INPUT;

	policy_image_build(policy, &image);
	encode_image(policy, &image, &bytes);
	r = write_output(output, &bytes);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "cannot write %s: %s", output, strerror(-r));
	if (request.json)
		cli_print_json(json_pack(
			"{s:s, s:o, s:I, s:I, s:I, s:I}", "digest", policy->digest_text, "output",
			policy_json_text(output), "bytes", (json_int_t)bytes.size, "egress_rules",
			(json_int_t)policy->egress_count, "targets",
			(json_int_t)image.targets.count, "names", (json_int_t)image.name_count));
	else
		printf("%s\negress rules: %zu, targets: %zu, names: %zu, bytes: %zu\n",
		       policy->digest_text, policy->egress_count, image.targets.count,
		       image.name_count, bytes.size);
	return EXIT_SUCCESS;
}
