/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw attest init-data`. */
#include <string.h>

#include "agent/cli/attest.h"
#include "agent/cli/cli.h"
#include "agent/kata/init_data.h"
#include "attestation/platform.h"
#include "base/file.h"
#include "base/text.h"

#define GZIP_IN_BASE64 "H4sI"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw attest init-data FILE --type snp|tdx [--json]\n\n"
		 "Checks a Confidential Containers pod's init data, and prints its digest, for\n"
		 "reference values, and its annotation. FILE has the TOML or the annotation's\n"
		 "value. Exits with 1 if it would leave the guest open to its host.\n\n"
		 "  --type TYPE  snp or tdx\n"
		 "  --json       print `field`, `digest` and `annotation`\n",
	.options = (const struct option[]){ { "type", required_argument, NULL, 't' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    {} },
};

/* The digest is of the exact bytes, so only an annotation is cleaned up. */
static int load(const char *path, struct buffer *out, struct error *err)
{
	_cleanup_buffer_ struct buffer annotation = {};
	int r = file_read(AT_FDCWD, path, INIT_DATA_MAX, out);
	const char *at = out->data ?: "";

	if (r == -EFBIG)
		return error_set(err, r, "%s: the limit is %u MiB", path, INIT_DATA_MAX >> 20);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	at += strspn(at, "\xef\xbb\xbf \t\r\n");
	if (!text_starts_with(at, GZIP_IN_BASE64))
		return 0;
	for (; *at; at++)
		buffer_append(&annotation, at, !strchr(" \t\r\n", *at));
	buffer_truncate(out, 0);
	r = init_data_unpack(annotation.data, out, err);
	return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

int command_attest_init_data(int argc, char **argv)
{
	_cleanup_buffer_ struct buffer text = {}, annotation = {};
	Attest__Platform platform = ATTEST__PLATFORM__PLATFORM_UNSPECIFIED;
	struct init_data_digest digest;
	struct error err;
	bool json = false;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		json |= option == 'j';
		platform = option == 't' ? attestation_platform_named(optarg) : platform;
	}
	if (optind != argc - 1 || !platform || platform == ATTEST__PLATFORM__PLATFORM_NITRO)
		return cli_fail(EXIT_BAD_INPUT, "name one file, and --type snp or --type tdx");
	if (load(argv[optind], &text, &err) < 0 ||
	    init_data_digest(argv[optind], &text, platform, &digest, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	if (init_data_check(argv[optind], &text, &err) < 0)
		return cli_fail_in_file(EXIT_CHECK_FAILED, &err);
	init_data_pack(&text, &annotation);
	if (json)
		cli_print_json(json_pack("{ss ss ss}", "field", digest.field, "digest", digest.hex,
		                         "annotation", annotation.data));
	else
		printf("# Under `measurements`, for the policy and the key broker:\n%s: \"%s\"\n"
		       "# Among the pod's annotations:\n" INIT_DATA_ANNOTATION ": %s\n",
		       digest.field, digest.hex, annotation.data);
	return EXIT_SUCCESS;
}
