/* SPDX-License-Identifier: Apache-2.0 */
/* Runs inside a confidential guest or an enclave: gets its evidence, and keys for that. */
#include <getopt.h>
#include <signal.h>
#include <sys/prctl.h>

#include "agent/keys/client/exchange.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/message.h"
#include "base/text.h"
#include "keys/protocol.h"

#define PREFIX "corpoclaw-key-client: "
#define EXIT_USAGE 2
#define RESOURCES_MAX 64
#define PATIENCE_SECONDS 180

static const char usage[] =
	"Usage: corpoclaw-key-client get --url https://HOST[:PORT] --ca FILE [OPTION...]\n"
	"                                REPOSITORY/TYPE/TAG[=FILE]...\n"
	"       corpoclaw-key-client evidence --nonce HEX [OPTION...]\n"
	"\n"
	"`get` attests to a key broker, and writes each resource to its file or to standard\n"
	"output. It writes none unless it gets all. `evidence` prints a packed attest.Evidence.\n"
	"\n"
	"  --ca FILE               the only certificates that may vouch for the key broker\n"
	"  --via ADDRESS           connect to vsock:CID:PORT, unix:PATH or IP:PORT, not HOST\n"
	"  --init-data FILE        the TOML whose digest this guest was launched with\n"
	"  --attester PROGRAM      ask `PROGRAM NONCE`, not /dev/nsm or configfs-tsm\n"
	"  --platform NAME         snp, tdx or nitro; `get` needs it with --attester\n"
	"  --gpu-attester PROGRAM  `PROGRAM NONCE` prints the GPUs' evidence\n";

enum setting {
	URL,
	CA,
	VIA,
	INIT_DATA,
	ATTESTER,
	PLATFORM,
	GPU_ATTESTER,
	NONCE,
	HELP,
	SETTINGS
};

static const struct option options[] = {
	{ "url", required_argument, NULL, URL },
	{ "ca", required_argument, NULL, CA },
	{ "via", required_argument, NULL, VIA },
	{ "init-data", required_argument, NULL, INIT_DATA },
	{ "attester", required_argument, NULL, ATTESTER },
	{ "platform", required_argument, NULL, PLATFORM },
	{ "gpu-attester", required_argument, NULL, GPU_ATTESTER },
	{ "nonce", required_argument, NULL, NONCE },
	{ "help", no_argument, NULL, HELP },
	{},
};

static const char *given[SETTINGS];

static _printf_(2, 3) int fail(int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_complain(PREFIX, format, arguments);
	va_end(arguments);
	return status;
}

static void give_up(_unused_ int number)
{
	static const char words[] = PREFIX "no result after three minutes\n";

	(void)!write(STDERR_FILENO, words, sizeof(words) - 1);
	_exit(EXIT_FAILURE);
}

static int print_evidence(struct key_attester *attester)
{
	_cleanup_buffer_ struct buffer token = {}, packed = {};
	uint8_t bytes[KEY_NONCE_MAX] = {};
	ProtobufCBinaryData nonce = { .data = bytes };
	Attest__Evidence *evidence;
	struct error err;

	if (!given[NONCE] ||
	    !OPENSSL_hexstr2buf_ex(bytes, sizeof(bytes), &nonce.len, given[NONCE], '\0') ||
	    !nonce.len)
		return fail(EXIT_USAGE, "--nonce takes 1 to %d bytes in hex", KEY_NONCE_MAX);
	if (given[GPU_ATTESTER] &&
	    key_attester_run(given[GPU_ATTESTER],
	                     (ProtobufCBinaryData){ KBS_GPU_NONCE_SIZE, bytes }, &token, &err) < 0)
		return fail(EXIT_FAILURE, "%s", err.message);
	evidence = key_attester_collect(attester, nonce, &err);
	if (!evidence)
		return fail(EXIT_FAILURE, "%s", err.message);
	if (token.size) {
		free(evidence->gpu_token.data);
		evidence->gpu_token = key_bytes_take(&token);
	}
	message_pack(&evidence->base, &packed);
	attest__evidence__free_unpacked(evidence, NULL);
	if (fd_write_all(STDOUT_FILENO, packed.data, packed.size) < 0)
		return fail(EXIT_FAILURE, "cannot write the evidence");
	return EXIT_SUCCESS;
}

struct wishes {
	struct wish {
		const char *name;
		const char *file; /* or NULL */
		struct guarded secret;
	} list[RESOURCES_MAX];
	int count;
};

static int wishes_read(struct wishes *wishes, char **operands, int count, struct error *err)
{
	int printed = 0;

	if (!count || count > RESOURCES_MAX)
		return error_set(err, EINVAL, "name 1 to %d resources", RESOURCES_MAX);
	for (; wishes->count < count; wishes->count++) {
		struct wish *wish = &wishes->list[wishes->count];
		char *rest = operands[wishes->count];

		wish->name = strsep(&rest, "=");
		wish->file = rest;
		if (kbs_check_resource_name(wish->name, err) < 0)
			return -EINVAL;
		if (!wish->file && printed++)
			return error_set(err, EINVAL, "only one resource can go without a file");
	}
	return 0;
}

static int wishes_write(const struct wishes *wishes, struct error *err)
{
	for (int i = 0; i < wishes->count; i++) {
		const struct wish *wish = &wishes->list[i];
		int r = wish->file
		                ? file_replace(AT_FDCWD, wish->file, wish->secret.data,
		                               wish->secret.size, 0600, false)
		                : fd_write_all(STDOUT_FILENO, wish->secret.data, wish->secret.size);

		if (r == 0)
			continue;
		while (i--)
			if (wishes->list[i].file)
				unlink(wishes->list[i].file);
		return error_errno(err, r, "cannot write %s", wish->file ?: "to standard output");
	}
	return 0;
}

static void wishes_free(struct wishes *wishes)
{
	for (int i = 0; i < wishes->count; i++)
		guarded_free(&wishes->list[i].secret);
}

static int get_resources(struct key_attester attester, char **operands, int count)
{
	_cleanup_(key_exchange_close) struct key_exchange exchange = {
		.attester = attester, .gpu_attester = given[GPU_ATTESTER]
	};
	_cleanup_(wishes_free) struct wishes wishes = {};
	_cleanup_buffer_ struct buffer init_data = {};
	struct error err;
	int r = 0;

	if (!given[URL] || !given[CA] || (attester.program && !attester.platform))
		return fail(EXIT_USAGE, "`get` needs --url, --ca, and --platform with --attester");
	if (wishes_read(&wishes, operands, count, &err) < 0 ||
	    https_open(&exchange.server, given[URL], given[CA], given[VIA], &err) < 0)
		return fail(EXIT_USAGE, "%s", err.message);
	if (given[INIT_DATA])
		r = file_read(AT_FDCWD, given[INIT_DATA], KBS_REQUEST_MAX / 2, &init_data);
	if (r < 0)
		return fail(EXIT_USAGE, "cannot read %s: %s", given[INIT_DATA], strerror(-r));
	exchange.init_data = init_data.data;
	r = key_exchange_attest(&exchange, &err);
	for (int i = 0; !r && i < wishes.count; i++)
		r = key_exchange_get(&exchange, wishes.list[i].name, &wishes.list[i].secret, &err);
	r = r ?: wishes_write(&wishes, &err);
	return r < 0 ? fail(EXIT_FAILURE, "%s", err.message) : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct key_attester attester = {};
	const char *command;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) >= 0) {
		if (option >= SETTINGS)
			return EXIT_USAGE;
		given[option] = optarg ?: "";
	}
	if (given[HELP])
		return fputs(usage, stdout) < 0;
	attester.program = given[ATTESTER];
	if (given[PLATFORM] && !(attester.platform = attestation_platform_named(given[PLATFORM])))
		return fail(EXIT_USAGE, "--platform takes snp, tdx or nitro");
	/* No file or variable may load code into it, or name other CAs. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
	prctl(PR_SET_DUMPABLE, 0);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGALRM, give_up);
	alarm(PATIENCE_SECONDS);
	command = optind < argc ? argv[optind++] : "";
	if (!strcmp(command, "get"))
		return get_resources(attester, argv + optind, argc - optind);
	if (!strcmp(command, "evidence") && optind == argc)
		return print_evidence(&attester);
	(void)fputs(usage, stderr);
	return EXIT_USAGE;
}
