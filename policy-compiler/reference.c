/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/reference.h"

#include <openssl/pem.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/sort.h"
#include "base/strings.h"
#include "base/text.h"
#include "policy-compiler/node.h"
#include "policy-compiler/reference_names.h"
#include "policy-compiler/values.h"

static int compare_bytes(const void *first, const void *second)
{
	const ProtobufCBinaryData *a = first, *b = second;

	return COMPARE(a->len, b->len) ?: memcmp(a->data, b->data, a->len);
}

/* A measurement and a floor both have their name first. */
static int compare_names(const void *a, const void *b)
{
	_Static_assert(offsetof(Attest__Measurement, name) == offsetof(Attest__TcbFloor, name), "");
	const char *const *first = a, *const *second = b;

	return strings_compare(*first + offsetof(Attest__TcbFloor, name),
	                       *second + offsetof(Attest__TcbFloor, name));
}

/* An empty list would read as "anything" in one place and "nothing" in another. */
static struct node_list read_list(struct draft *draft, const struct node *node, const char *what,
                                  size_t limit)
{
	struct node_list list = node_list(draft, node);

	if (node && (!list.count || list.count > limit)) {
		draft_fail(draft, &node->place, "'%s' takes 1 to %zu values", what, limit);
		list.count = 0;
	}
	return list;
}

static size_t read_hex_list(struct draft *draft, const struct node *node, const char *what,
                            size_t size, ProtobufCBinaryData **out)
{
	struct node_list list = read_list(draft, node, what, REFERENCE_VALUES_MAX);

	*out = arena_alloc(draft->kept, list.count * sizeof(**out));
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		const char *text = node_text(draft, list.items[i], what);
		ProtobufCBinaryData *value = &(*out)[i];

		value->data = arena_alloc(draft->kept, size);
		if (strlen(text) != 2 * size || text[strspn(text, DIGITS "abcdefABCDEF")] ||
		    !OPENSSL_hexstr2buf_ex(value->data, size, &value->len, text, 0))
			draft_fail(draft, &list.items[i]->place,
			           "'%s' takes %zu hexadecimal digits", what, 2 * size);
	}
	return draft->failed ? 0 : sort_unique(*out, list.count, sizeof(**out), compare_bytes);
}

/* With `words`, each is one of those, and takes its spelling. */
static size_t read_texts(struct draft *draft, const struct node *node, const char *what,
                         const struct word *words, char ***out)
{
	struct node_list list = read_list(draft, node, what, REFERENCE_VALUES_MAX);

	*out = (char **)arena_alloc(draft->kept, list.count * sizeof(**out));
	for (size_t i = 0; i < list.count; i++)
		(*out)[i] = arena_string(
			draft->kept,
			words ? words[node_word(draft, list.items[i], what, words, 0)].text
			      : node_text(draft, list.items[i], what));
	return draft->failed
	               ? 0
	               : sort_unique((void *)*out, list.count, sizeof(**out), strings_compare);
}

static uint32_t read_number(struct draft *draft, const struct node *node, const char *what,
                            uint32_t least, uint32_t most)
{
	const char *text = node_text(draft, node, what);
	unsigned long long number = strtoull(text, NULL, 10);

	if (text[strspn(text, DIGITS)] || number < least || number > most)
		draft_fail(draft, &node->place, "'%s' takes a whole number from %u to %u", what,
		           least, most);
	return (uint32_t)number;
}

/* Fills `values`, which has a place for each of the names. */
static void take_apart(struct draft *draft, const struct node *node, const char *what,
                       const struct reference_name *names, const struct node **values)
{
	struct field fields[REFERENCE_NAMES_MAX + 1] = {};

	for (size_t i = 0; names[i].name; i++)
		fields[i] = (struct field){ names[i].name, &values[i] };
	if (node && !names->name)
		draft_fail(draft, &node->place, "this platform has no '%s'", what);
	else
		node_fields(draft, node, what, fields);
}

static void read_measurements(struct draft *draft, const struct node *node, Attest__Reference *out)
{
	const struct reference_name *names = reference_names_of(out->platform)->registers;
	const struct node *values[REFERENCE_NAMES_MAX] = {};

	take_apart(draft, node, "measurements", names, values);
	out->measurements = (Attest__Measurement **)arena_alloc(draft->kept, sizeof(values));
	for (size_t i = 0; names[i].name; i++) {
		Attest__Measurement one = ATTEST__MEASUREMENT__INIT;

		if (!values[i])
			continue;
		one.name = (char *)names[i].name;
		one.n_values =
			read_hex_list(draft, values[i], one.name, names[i].size, &one.values);
		out->measurements[out->n_measurements++] =
			arena_copy(draft->kept, &one, sizeof(one));
	}
	qsort((void *)out->measurements, out->n_measurements, sizeof(void *), compare_names);
}

static void read_tcb(struct draft *draft, const struct node *node, Attest__Reference *out)
{
	const struct reference_name *names = reference_names_of(out->platform)->levels;
	const struct node *values[REFERENCE_NAMES_MAX] = {};

	take_apart(draft, node, "tcb", names, values);
	out->tcb = (Attest__TcbFloor **)arena_alloc(draft->kept, sizeof(values));
	for (size_t i = 0; names[i].name; i++) {
		Attest__TcbFloor one = ATTEST__TCB_FLOOR__INIT;

		if (!values[i])
			continue;
		one.name = (char *)names[i].name;
		one.least = read_number(draft, values[i], one.name, 0,
		                        UINT32_MAX >> (32 - 8 * names[i].size));
		out->tcb[out->n_tcb++] = arena_copy(draft->kept, &one, sizeof(one));
	}
	qsort((void *)out->tcb, out->n_tcb, sizeof(void *), compare_names);
}

static ProtobufCBinaryData read_certificate(struct draft *draft, const struct node *node)
{
	BIO *bio = BIO_new_mem_buf(node->kind == NODE_SCALAR ? node->text : "", -1);
	ProtobufCBinaryData out = {};
	X509 *certificate = NULL;
	char *name = NULL, *header = NULL;
	uint8_t *der = NULL;
	long size;

	if (bio && PEM_read_bio(bio, &name, &header, &der, &size)) {
		out = (ProtobufCBinaryData){ (size_t)size,
			                     arena_copy(draft->kept, der, (size_t)size) };
		certificate = d2i_X509(NULL, &(const uint8_t *){ der }, size);
	}
	if (!certificate || strstr(strstr(node->text, "-----END") ?: "", "-----BEGIN"))
		draft_fail(draft, &node->place,
		           "a test root is one certificate in PEM, after '- |'");
	X509_free(certificate);
	OPENSSL_free(name);
	OPENSSL_free(header);
	OPENSSL_free(der);
	BIO_free(bio);
	return out;
}

static void read_test_roots(struct draft *draft, const struct node *node, Attest__Reference *out)
{
	struct node_list list = read_list(draft, node, "test_roots", REFERENCE_TEST_ROOTS_MAX);

	out->test_roots = arena_alloc(draft->kept, list.count * sizeof(*out->test_roots));
	for (size_t i = 0; i < list.count; i++)
		out->test_roots[i] = read_certificate(draft, list.items[i]);
	out->n_test_roots = draft->failed ? 0
	                                  : sort_unique(out->test_roots, list.count,
	                                                sizeof(*out->test_roots), compare_bytes);
}

static void read_gpu(struct draft *draft, const struct node *node, Attest__Reference *out)
{
	const struct node *count = NULL, *signers = NULL, *models = NULL, *drivers = NULL,
			  *vbios = NULL;
	Attest__GpuReference gpu = ATTEST__GPU_REFERENCE__INIT;

	NODE_FIELDS(draft, node, "gpu", { "count", &count }, { "signers", &signers },
	            { "models", &models }, { "drivers", &drivers }, { "vbios", &vbios });
	if (!signers && !out->n_test_roots)
		draft_fail(draft, &node->place,
		           "'gpu' needs 'signers': the keys whose tokens count");
	gpu.count = count ? read_number(draft, count, "gpu.count", 1, REFERENCE_GPUS_MAX) : 1;
	gpu.n_signers = read_hex_list(draft, signers, "gpu.signers", 32, &gpu.signers);
	gpu.n_models = read_texts(draft, models, "gpu.models", NULL, &gpu.models);
	gpu.n_drivers = read_texts(draft, drivers, "gpu.drivers", NULL, &gpu.drivers);
	gpu.n_vbios = read_texts(draft, vbios, "gpu.vbios", NULL, &gpu.vbios);
	out->gpu = arena_copy(draft->kept, &gpu, sizeof(gpu));
}

Attest__Reference *draft_read_reference(struct draft *draft, const struct node *node,
                                        const char *what)
{
	static const struct word platforms[] = { { "snp", ATTEST__PLATFORM__PLATFORM_SNP },
		                                 { "tdx", ATTEST__PLATFORM__PLATFORM_TDX },
		                                 { "nitro", ATTEST__PLATFORM__PLATFORM_NITRO },
		                                 {} };
	static const struct word known_statuses[] = {
		{ "UpToDate", 0 },
		{ "SWHardeningNeeded", 1 },
		{ "ConfigurationNeeded", 2 },
		{ "ConfigurationAndSWHardeningNeeded", 3 },
		{ "OutOfDate", 4 },
		{ "OutOfDateConfigurationNeeded", 5 },
		{},
	};
	const struct node *version = NULL, *platform = NULL, *measurements = NULL, *tcb = NULL,
			  *statuses = NULL, *debug = NULL, *collateral = NULL, *roots = NULL,
			  *gpu = NULL;
	Attest__Reference out = ATTEST__REFERENCE__INIT;

	NODE_FIELDS(draft, node, what, { "version", &version }, { "platform", &platform },
	            { "measurements", &measurements }, { "tcb", &tcb },
	            { "tcb_statuses", &statuses }, { "allow_debug", &debug },
	            { "require_collateral", &collateral }, { "test_roots", &roots },
	            { "gpu", &gpu });
	if (version && strcmp(node_text(draft, version, "version"), "1") != 0)
		draft_fail(draft, &version->place, "only version 1 of reference values is known");
	if (!platform)
		draft_fail(draft, &node->place, "%s needs a 'platform': snp, tdx or nitro", what);
	out.platform = node_word(draft, platform, "platform", platforms, 0);
	if (draft->failed)
		return NULL;
	read_measurements(draft, measurements, &out);
	read_tcb(draft, tcb, &out);
	if (statuses && out.platform != ATTEST__PLATFORM__PLATFORM_TDX)
		draft_fail(draft, &statuses->place, "only tdx has 'tcb_statuses'");
	out.n_tcb_statuses =
		read_texts(draft, statuses, "tcb_statuses", known_statuses, &out.tcb_statuses);
	out.allow_debug = node_bool(draft, debug, "allow_debug", false);
	out.require_collateral = node_bool(draft, collateral, "require_collateral", false);
	read_test_roots(draft, roots, &out);
	if (gpu)
		read_gpu(draft, gpu, &out);
	return draft->failed ? NULL : arena_copy(draft->kept, &out, sizeof(out));
}

int reference_parse(const char *file, struct buffer *text, Attest__Reference **out,
                    struct error *err)
{
	const Attest__Reference *reference = NULL;
	const struct node *root;
	struct draft draft;

	draft_init(&draft, err);
	root = document_parse(&draft, file, text);
	if (root)
		reference = draft_read_reference(&draft, root, "a reference");
	if (reference)
		*out = message_copy(&reference->base);
	draft_free(&draft);
	return reference ? 0 : -EINVAL;
}

static bool pins(const Attest__Reference *reference, const char *name)
{
	for (size_t i = 0; i < reference->n_measurements; i++)
		if (!strcmp(reference->measurements[i]->name, name))
			return true;
	return false;
}

const char *reference_unpinned_launch(const Attest__Reference *reference)
{
	const char *launch = reference_names_of(reference->platform)->registers->name;

	if (!launch || !pins(reference, launch))
		return launch ?: "platform";
	/* TDX's covers only the firmware. The kernel and its command line are in these two. */
	if (reference->platform == ATTEST__PLATFORM__PLATFORM_TDX && !pins(reference, "rtmr1"))
		return "rtmr1";
	if (reference->platform == ATTEST__PLATFORM__PLATFORM_TDX && !pins(reference, "rtmr2"))
		return "rtmr2";
	return NULL;
}

bool reference_pins_launch(const Attest__Reference *reference)
{
	return !reference_unpinned_launch(reference);
}
