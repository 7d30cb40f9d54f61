/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw attest`. */
#include "agent/cli/attest.h"

#include <openssl/pem.h>

#include "agent/attest/judging.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "attestation/judge.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/message.h"
#include "base/strings.h"
#include "evidence/event_time.h"
#include "policy-compiler/reference.h"

struct request {
	const char *type, *evidence, *at, *nonce, *reference, *gpu_token;
	struct strings certs, test_roots, gpu_signers;
	bool allow_debug, json, print_reference;
};

static const struct option options[] = {
	{ "type", required_argument, NULL, 't' },
	{ "evidence", required_argument, NULL, 'e' },
	{ "certs", required_argument, NULL, 'c' },
	{ "at", required_argument, NULL, 'a' },
	{ "nonce", required_argument, NULL, 'n' },
	{ "reference", required_argument, NULL, 'r' },
	{ "allow-debug", no_argument, NULL, 'd' },
	{ "gpu-token", required_argument, NULL, 'g' },
	{ "gpu-signer", required_argument, NULL, 's' },
	{ "test-root", required_argument, NULL, 'T' },
	{ "print-reference", no_argument, NULL, 'p' },
	{ "json", no_argument, NULL, 'j' },
	{},
};

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw attest verify --type snp|tdx|nitro --evidence FILE "
		 "[OPTION]...\n\n"
		 "Checks a confidential machine's evidence against its vendor's root, offline.\n"
		 "Exits with 0 if it is accepted, 1 if it is refused, and 2 on bad usage.\n\n"
		 "  --type TYPE        snp, tdx or nitro\n"
		 "  --evidence FILE    the report, quote or document; - is standard input\n"
		 "  --certs FILE       certificates, CRLs, Intel's TCB info and QE identity, or\n"
		 "                     NVIDIA's key set; may be repeated\n"
		 "  --at TIME          judge as of then: RFC 3339, a date, or Unix seconds\n"
		 "  --nonce HEX        what the evidence must have been made for\n"
		 "  --reference FILE   the accepted measurements and the lowest TCB\n"
		 "  --allow-debug      accept a machine whose memory the host can read\n"
		 "  --gpu-token FILE   the answer of NVIDIA's attestation service\n"
		 "  --gpu-signer HEX   SHA-256 of a key that signs or certifies such answers\n"
		 "  --test-root FILE   also trust this certificate, and say so\n"
		 "  --print-reference  print reference values that this evidence meets\n"
		 "  --json             print the verdict as JSON\n",
	.options = options,
};

static void *new_message(const ProtobufCMessageDescriptor *type)
{
	void *message = xcalloc(1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

static void request_free(struct request *request)
{
	strings_free(&request->certs);
	strings_free(&request->test_roots);
	strings_free(&request->gpu_signers);
}

static int read_options(int argc, char **argv, struct request *out, struct error *err)
{
	const char **const once[] = { &out->type,  &out->evidence,  &out->at,
		                      &out->nonce, &out->reference, &out->gpu_token };
	struct strings *const repeated[] = { &out->certs, &out->test_roots, &out->gpu_signers };
	static const char once_keys[] = "teanrg", repeated_keys[] = "cTs";
	const char *at;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		out->allow_debug |= option == 'd';
		out->print_reference |= option == 'p';
		out->json |= option == 'j';
		if ((at = strchr(repeated_keys, option)))
			strings_add(repeated[at - repeated_keys], xstrdup(optarg));
		if (!(at = strchr(once_keys, option)))
			continue;
		if (*once[at - once_keys])
			return error_set(
				err, EINVAL,
				"only --certs, --test-root and --gpu-signer may be repeated");
		*once[at - once_keys] = optarg;
	}
	if (optind < argc)
		return error_set(err, EINVAL, "'%s' follows no option; each file needs its own",
		                 argv[optind]);
	if (!out->type || !out->evidence)
		return error_set(err, EINVAL, "--type and --evidence are needed");
	if (out->json && out->print_reference)
		return error_set(err, EINVAL, "choose one of --json and --print-reference");
	if (out->certs.count > ATTESTATION_COLLATERAL_MAX)
		return error_set(err, E2BIG, "the limit is %d of --certs",
		                 ATTESTATION_COLLATERAL_MAX);
	return 0;
}

static int load(const char *path, size_t limit, struct buffer *out, struct error *err)
{
	int r = strcmp(path, "-") ? file_read(AT_FDCWD, path, limit, out)
	                          : fd_read_all(STDIN_FILENO, limit, out);

	if (r == -EFBIG)
		return error_set(err, r, "%s: the limit is %zu KiB", path, limit >> 10);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	return out->size ? 0 : error_set(err, EINVAL, "%s is empty", path);
}

static int load_bytes(const char *path, size_t limit, ProtobufCBinaryData *out, struct error *err)
{
	struct buffer bytes = {};
	int r = load(path, limit, &bytes, err);

	*out = (ProtobufCBinaryData){ bytes.size, (uint8_t *)bytes.data };
	return r;
}

static ProtobufCBinaryData *append(ProtobufCBinaryData **list, size_t *count)
{
	*list = xreallocarray(*list, *count + 1, sizeof(**list));
	(*list)[*count] = (ProtobufCBinaryData){};
	return &(*list)[(*count)++];
}

static int read_hex(const char *option, const char *text, size_t least, size_t most,
                    ProtobufCBinaryData *out, struct error *err)
{
	out->data = xcalloc(most, 1);
	if (OPENSSL_hexstr2buf_ex(out->data, most, &out->len, text, 0) && out->len >= least)
		return 0;
	return error_set(err, EINVAL, "%s takes %s%zu bytes in hexadecimal", option,
	                 least < most ? "1 to " : "", most);
}

static int read_time(const char *text, int64_t *seconds, struct error *err)
{
	uint64_t time_ns = clock_ns(CLOCK_REALTIME);
	const char *digits = text && *text == '@' ? text + 1 : text;

	/* Fewer digits are a year or a date, and would pass for a time in 1970. */
	if (digits && strlen(digits) >= 9 && strlen(digits) <= 11 &&
	    !digits[strspn(digits, "0123456789")]) {
		*seconds = strtoll(digits, NULL, 10);
		return 0;
	}
	if (text && event_time_parse(text, time_ns, &time_ns) < 0)
		return error_set(err, EINVAL,
		                 "--at takes a time such as 2026-02-03T01:00:00Z, "
		                 "2026-02-03 or Unix seconds, not '%s'",
		                 text);
	*seconds = (int64_t)(time_ns / NS_PER_SECOND);
	return 0;
}

static int add_test_root(Attest__Reference *reference, const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer bytes = {};
	int r = load(path, ATTESTATION_PART_MAX, &bytes, err);
	ProtobufCBinaryData *der;
	X509 *root;
	BIO *bio;

	if (r < 0)
		return r;
	bio = BIO_new_mem_buf(bytes.data, (int)bytes.size);
	root = PEM_read_bio_X509(bio, NULL, NULL, "")
	               ?: d2i_X509(NULL, &(const uint8_t *){ (uint8_t *)bytes.data },
	                           (long)bytes.size);
	BIO_free(bio);
	if (!root)
		return error_set(err, EINVAL, "%s is not a certificate", path);
	der = append(&reference->test_roots, &reference->n_test_roots);
	der->data = xcalloc((size_t)i2d_X509(root, NULL), 1);
	der->len = (size_t)i2d_X509(root, &(uint8_t *){ der->data });
	X509_free(root);
	return 0;
}

static int add_terms(const struct request *request, Attest__Reference *terms, struct error *err)
{
	int r = 0;

	terms->allow_debug |= request->allow_debug;
	for (size_t i = 0; !r && i < request->test_roots.count; i++)
		r = add_test_root(terms, request->test_roots.items[i], err);
	if (!terms->gpu && (request->gpu_token || request->gpu_signers.count))
		terms->gpu = new_message(&attest__gpu_reference__descriptor);
	for (size_t i = 0; !r && i < request->gpu_signers.count; i++)
		r = read_hex("--gpu-signer", request->gpu_signers.items[i], 32, 32,
		             append(&terms->gpu->signers, &terms->gpu->n_signers), err);
	if (!r && terms->gpu && !terms->gpu->n_signers && !terms->n_test_roots)
		return error_set(err, EINVAL,
		                 "--gpu-token needs --gpu-signer, or a reference with gpu.signers");
	return r;
}

static int gather(const struct request *request, Attest__Case *question, struct error *err)
{
	Attest__Evidence *evidence = question->evidence;
	int r = read_time(request->at, &question->time, err);

	if (!r && request->nonce)
		r = read_hex("--nonce", request->nonce, 1,
		             evidence->platform == ATTEST__PLATFORM__PLATFORM_NITRO
		                     ? ATTESTATION_NONCE_MAX
		                     : 64,
		             &question->nonce, err);
	r = r ?: load_bytes(request->evidence, ATTESTATION_PART_MAX, &evidence->report, err);
	for (size_t i = 0; !r && i < request->certs.count; i++)
		r = load_bytes(request->certs.items[i], ATTESTATION_COLLATERAL_SIZE_MAX,
		               append(&evidence->collateral, &evidence->n_collateral), err);
	if (!r && request->gpu_token)
		r = load_bytes(request->gpu_token, ATTESTATION_PART_MAX, &evidence->gpu_token, err);
	return r ?: add_terms(request, question->reference, err);
}

static int show(const struct request *request, const Attest__Case *question,
                const Attest__Verdict *verdict)
{
	if (request->json)
		attest_print_json(question->evidence->platform, verdict);
	else if (!request->print_reference)
		attest_print_text(question->evidence->platform, verdict);
	else if (verdict->accepted)
		attest_print_reference(question, verdict);
	else
		cli_fail(0, "refused (%s): %s", verdict->failed, verdict->detail);
	return verdict->accepted ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}

static int command_attest_verify(int argc, char **argv)
{
	_cleanup_message_ Attest__Case *question = new_message(&attest__case__descriptor);
	_cleanup_(request_free) struct request request = {};
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	_cleanup_buffer_ struct buffer text = {};
	struct error err;

	if (read_options(argc, argv, &request, &err) < 0 ||
	    (request.reference && load(request.reference, REFERENCE_FILE_MAX, &text, &err) < 0))
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	question->version = ATTESTATION_CASE_VERSION;
	question->evidence = new_message(&attest__evidence__descriptor);
	question->evidence->platform = attestation_platform_named(request.type);
	if (!question->evidence->platform)
		return cli_refuse_word("type", request.type,
		                       (const char *const[]){ "snp", "tdx", "nitro", NULL });
	if (!request.reference)
		question->reference = new_message(&attest__reference__descriptor);
	else if (reference_parse(request.reference, &text, &question->reference, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	if (gather(&request, question, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (judging_judge(question, &verdict, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	return show(&request, question, verdict);
}

int command_attest(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "verify", command_attest_verify,
		  "check an SEV-SNP, TDX or Nitro machine's evidence" },
		{ "init-data", command_attest_init_data,
		  "check a confidential pod's init data, and print its digest" },
		{},
	};

	return cli_dispatch("corpoclaw attest", commands, argc, argv);
}
