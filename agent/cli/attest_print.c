/* SPDX-License-Identifier: Apache-2.0 */
#include <openssl/pem.h>

#include "agent/cli/attest.h"
#include "agent/cli/cli.h"
#include "attestation/platform.h"
#include "base/json_text.h"
#include "base/text.h"
#include "policy-compiler/reference_names.h"

/* The judge has escaped every text of a verdict. */
void attest_print_text(Attest__Platform platform, const Attest__Verdict *verdict)
{
	if (verdict->accepted)
		printf("accepted: %s evidence\n", attestation_platform_name(platform));
	else
		printf("refused (%s): %s\n", verdict->failed, verdict->detail);
	if (verdict->test_root)
		puts("TEST ROOT: no vendor vouches for this evidence");
	if (verdict->debug)
		puts("DEBUG: the host can read this machine's memory");
	if (*verdict->root)
		printf("\n  %-18s %s\n", "root", verdict->root);
	for (size_t i = 0; i < verdict->n_claims; i++)
		printf("  %-18s %s\n", verdict->claims[i]->name,
		       *verdict->claims[i]->value ? verdict->claims[i]->value : "none");
	for (size_t i = 0; i < verdict->n_gpus; i++)
		printf("  %-18s %s\n", "gpu", verdict->gpus[i]);
	for (size_t i = 0; i < verdict->n_unchecked; i++)
		printf("%s  %s\n", i ? "" : "\nNot checked:\n", verdict->unchecked[i]);
}

void attest_print_json(Attest__Platform platform, const Attest__Verdict *verdict)
{
	json_t *claims = json_object();

	for (size_t i = 0; i < verdict->n_claims; i++)
		json_object_set_new(claims, verdict->claims[i]->name,
		                    json_string(verdict->claims[i]->value));
	cli_print_json(json_pack(
		"{sb ss ss ss ss sb sb ss so so so}", "accepted", verdict->accepted, "platform",
		attestation_platform_name(platform), "failed", verdict->failed, "detail",
		verdict->detail, "root", verdict->root, "test_root", verdict->test_root, "debug",
		verdict->debug, "measurement", verdict->measurement, "claims", claims, "gpus",
		json_texts(verdict->gpus, verdict->n_gpus), "unchecked",
		json_texts(verdict->unchecked, verdict->n_unchecked)));
}

/* NULL if there is no claim of that prefix and name. */
static const char *claimed(const Attest__Verdict *verdict, const char *prefix, const char *name)
{
	for (size_t i = 0; i < verdict->n_claims; i++)
		if (text_starts_with(verdict->claims[i]->name, prefix) &&
		    !strcmp(verdict->claims[i]->name + strlen(prefix), name))
			return verdict->claims[i]->value;
	return NULL;
}

static void print_test_root(const ProtobufCBinaryData *der)
{
	unsigned char line[64 + 1];

	puts("  - |\n    -----BEGIN CERTIFICATE-----");
	for (size_t at = 0; at < der->len; at += 48) {
		EVP_EncodeBlock(line, der->data + at, (int)MIN(der->len - at, 48));
		printf("    %s\n", line);
	}
	puts("    -----END CERTIFICATE-----");
}

static void print_gpu(const Attest__GpuReference *gpu, const Attest__Verdict *verdict)
{
	char hex[2 * 32 + 1];

	printf("gpu:\n  count: %zu\n", verdict->n_gpus);
	for (size_t i = 0; i < gpu->n_signers; i++) {
		text_hex(hex, gpu->signers[i].data, 32);
		printf("%s    - \"%s\"\n", i ? "" : "  signers:\n", hex);
	}
}

void attest_print_reference(const Attest__Case *question, const Attest__Verdict *verdict)
{
	const struct reference_names *names = reference_names_of(question->evidence->platform);
	const Attest__Reference *given = question->reference;
	const char *value;

	printf("version: 1\nplatform: %s\nmeasurements:\n",
	       attestation_platform_name(question->evidence->platform));
	for (const struct reference_name *one = names->registers; one->name; one++)
		if ((value = claimed(verdict, "", one->name)))
			printf("  %s%s: \"%s\"\n", one->of_host ? "# " : "", one->name, value);
	if (names->levels->name)
		puts("tcb:");
	for (const struct reference_name *one = names->levels; one->name; one++)
		if ((value = claimed(verdict, "tcb.", one->name)) && strcmp(value, "0") != 0)
			printf("  %s: %s\n", one->name, value);
	for (size_t i = 0; i < given->n_tcb_statuses; i++)
		printf("%s  - %s\n", i ? "" : "tcb_statuses:\n", given->tcb_statuses[i]);
	if (given->require_collateral)
		puts("require_collateral: true");
	if (verdict->debug)
		puts("allow_debug: true");
	if (given->gpu)
		print_gpu(given->gpu, verdict);
	for (size_t i = 0; verdict->test_root && i < given->n_test_roots; i++) {
		fputs(i ? "" : "test_roots:\n", stdout);
		print_test_root(&given->test_roots[i]);
	}
}
