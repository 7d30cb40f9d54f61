/* SPDX-License-Identifier: Apache-2.0 */
/* A Nitro Enclave's attestation document: CBOR inside a COSE_Sign1 (RFC 9052). */
#include <cbor.h>
#include <inttypes.h>

#include "attestation/cbor_items.h"
#include "attestation/chain.h"
#include "base/buffer.h"

#define TAG_COSE_SIGN1 0xd2 /* tag 18, which libcbor 0.8 takes for unassigned and refuses */
#define HEADER_ES384 "\xa1\x01\x38\x22" /* {alg: -35} */
#define SIGNATURE_SIZE 96
#define PCRS_MAX 32
#define PCR_SIZE 48
#define FIELD_SIZE_MAX 1024

enum key {
	MODULE_ID,
	DIGEST,
	TIMESTAMP,
	PCRS,
	CERTIFICATE,
	CABUNDLE,
	PUBLIC_KEY,
	USER_DATA,
	NONCE,
	KEYS
};

static const struct {
	const char *name;
	enum item_kind kind;
} keys[] = {
	[MODULE_ID] = { "module_id", ITEM_TEXT },
	[DIGEST] = { "digest", ITEM_TEXT },
	[TIMESTAMP] = { "timestamp", ITEM_NUMBER },
	[PCRS] = { "pcrs", ITEM_MAP },
	[CERTIFICATE] = { "certificate", ITEM_BYTES },
	[CABUNDLE] = { "cabundle", ITEM_ARRAY },
	/* From here on each may be absent or null. */
	[PUBLIC_KEY] = { "public_key", ITEM_BYTES },
	[USER_DATA] = { "user_data", ITEM_BYTES },
	[NONCE] = { "nonce", ITEM_BYTES },
};

struct document {
	struct item payload, signature;
	struct item values[KEYS];
	const uint8_t *pcrs[PCRS_MAX];
	struct reader bundle; /* at its first element */
};

static bool read_envelope(const uint8_t *bytes, size_t size, struct document *out)
{
	size_t tag_size = bytes[0] == TAG_COSE_SIGN1;
	struct reader reader = reader_of(bytes + tag_size, size - tag_size);
	struct item parts = item_next(&reader), header, unprotected;

	header = item_expect(&reader, ITEM_BYTES);
	unprotected = item_expect(&reader, ITEM_MAP);
	reader.failed |= item_more(&reader, &unprotected);
	out->payload = item_expect(&reader, ITEM_BYTES);
	out->signature = item_expect(&reader, ITEM_BYTES);
	return !reader.failed && !reader.left && parts.kind == ITEM_ARRAY && parts.value == 4 &&
	       header.value == strlen(HEADER_ES384) &&
	       !memcmp(header.bytes, HEADER_ES384, header.value) &&
	       out->signature.value == SIGNATURE_SIZE;
}

static void read_pcrs(struct reader *reader, struct item map, struct document *out)
{
	while (item_more(reader, &map)) {
		uint64_t index = item_expect(reader, ITEM_NUMBER).value;
		struct item value = item_expect(reader, ITEM_BYTES);

		if (index >= PCRS_MAX || out->pcrs[index] || value.value != PCR_SIZE)
			reader->failed = true;
		else
			out->pcrs[index] = value.bytes;
	}
}

static void read_pair(struct reader *reader, struct document *out)
{
	struct item name = item_next(reader), value = item_next(reader);
	enum key key = MODULE_ID;

	while (key < KEYS && !item_is_text(&name, keys[key].name))
		key++;
	if (key == KEYS || out->values[key].kind ||
	    (value.kind != keys[key].kind && (key < PUBLIC_KEY || value.kind != ITEM_NULL)) ||
	    (value.bytes && value.value > FIELD_SIZE_MAX)) {
		reader->failed = true;
		return;
	}
	out->values[key] = value;
	if (key == PCRS)
		read_pcrs(reader, value, out);
	if (key == CABUNDLE) {
		out->bundle = *reader;
		while (item_more(reader, &value))
			item_expect(reader, ITEM_BYTES);
	}
}

static bool read_payload(struct document *out)
{
	struct reader reader = reader_of(out->payload.bytes, out->payload.value);
	struct item map = item_expect(&reader, ITEM_MAP);

	while (item_more(&reader, &map))
		read_pair(&reader, out);
	for (enum key key = MODULE_ID; key < PUBLIC_KEY; key++)
		reader.failed |= !out->values[key].kind;
	return !reader.failed && !reader.left && out->pcrs[0] &&
	       item_is_text(&out->values[DIGEST], "SHA384") &&
	       out->values[NONCE].value <= ATTESTATION_NONCE_MAX;
}

static bool signature_holds(const struct document *document, const X509 *signer)
{
	/* The Sig_structure up to its payload, with no external data. */
	static const char start[] = "\x84\x6aSignature1\x44" HEADER_ES384 "\x40";
	_cleanup_buffer_ struct buffer data = {};
	uint8_t head[9];

	buffer_append(&data, start, strlen(start));
	buffer_append(&data, head,
	              cbor_encode_bytestring_start(document->payload.value, head, sizeof(head)));
	buffer_append(&data, document->payload.bytes, document->payload.value);
	return ecdsa_holds(X509_get0_pubkey(signer), 384, document->signature.bytes, data.data,
	                   data.size);
}

static void note_findings(struct hearing *hearing, const struct document *document)
{
	const struct item *values = document->values;
	char name[16];

	hearing->launch = "pcr0";
	for (int i = 0; i < PCRS_MAX; i++) {
		snprintf(name, sizeof(name), "pcr%d", i);
		if (document->pcrs[i])
			hearing_register(hearing, name, document->pcrs[i], PCR_SIZE);
	}
	hearing_claim(hearing, "module_id", "%.*s", (int)values[MODULE_ID].value,
	              values[MODULE_ID].bytes);
	hearing_claim(hearing, "timestamp_ms", "%" PRIu64, values[TIMESTAMP].value);
	for (enum key key = PUBLIC_KEY; key <= USER_DATA; key++)
		if (values[key].value)
			hearing_claim_hex(hearing, keys[key].name, values[key].bytes,
			                  values[key].value);
	hearing->data_size = values[NONCE].value;
	if (hearing->data_size)
		memcpy(hearing->data, values[NONCE].bytes, hearing->data_size);
	if (all_zero(document->pcrs[0], PCR_SIZE))
		hearing->exposure = "the enclave is in debug mode";
}

bool nitro_examine(struct hearing *hearing, const uint8_t *bytes, size_t size)
{
	_cleanup_(chain_release) struct chain chain = {};
	int first = sk_X509_num(hearing->certificates);
	struct document document = {};
	struct item one;
	X509 *signer;

	if (!read_envelope(bytes, size, &document))
		return REFUSE(hearing, "malformed", "this is not a COSE_Sign1 with ES384");
	if (!read_payload(&document))
		return REFUSE(hearing, "malformed",
		              "what is signed is not a Nitro attestation document");
	one = document.values[CERTIFICATE];
	if (!collateral_add_certificate(hearing, one.bytes, one.value))
		return false;
	signer = sk_X509_value(hearing->certificates, first);
	if (!signature_holds(&document, signer))
		return REFUSE(hearing, "signature",
		              "its certificate's key did not sign this document");
	while (item_more(&document.bundle, &document.values[CABUNDLE])) {
		one = item_next(&document.bundle);
		if (!collateral_add_certificate(hearing, one.bytes, one.value))
			return false;
	}
	if (!chain_endorse(hearing, CHAIN_AWS, signer, &chain))
		return false;
	hearing->genuine = true;
	note_findings(hearing, &document);
	return true;
}
