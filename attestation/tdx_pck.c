/* SPDX-License-Identifier: Apache-2.0 */
/* The SGX extension of a PCK certificate: nested lists of (OID, value). */
#include "attestation/tdx.h"

#define SGX_OID "1.2.840.113741.1.13.1"

static void sequence_free(ASN1_SEQUENCE_ANY *sequence)
{
	sk_ASN1_TYPE_pop_free(sequence, ASN1_TYPE_free);
}

DEFINE_CLEANUP(ASN1_SEQUENCE_ANY *, sequence_free)
DEFINE_CLEANUP(ASN1_TYPE *, ASN1_TYPE_free)

static ASN1_SEQUENCE_ANY *unpack(const ASN1_TYPE *value)
{
	return value ? ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(ASN1_SEQUENCE_ANY), value) : NULL;
}

/* The value under SGX_OID, `branch` and `number`, if it has that type. The caller frees it. */
static ASN1_TYPE *member(const ASN1_SEQUENCE_ANY *list, const char *branch, int number, int type)
{
	char wanted[64], oid[64];

	snprintf(wanted, sizeof(wanted), SGX_OID "%s.%d", branch, number);
	for (int i = 0; i < sk_ASN1_TYPE_num(list); i++) {
		_cleanup_(sequence_freep) ASN1_SEQUENCE_ANY *pair =
			unpack(sk_ASN1_TYPE_value(list, i));

		if (sk_ASN1_TYPE_num(pair) == 2 &&
		    sk_ASN1_TYPE_value(pair, 0)->type == V_ASN1_OBJECT &&
		    sk_ASN1_TYPE_value(pair, 1)->type == type &&
		    OBJ_obj2txt(oid, sizeof(oid), sk_ASN1_TYPE_value(pair, 0)->value.object, 1) >
		            0 &&
		    !strcmp(oid, wanted))
			return sk_ASN1_TYPE_pop(pair);
	}
	return NULL;
}

static bool read_bytes(const ASN1_SEQUENCE_ANY *list, int number, uint8_t *out, int size)
{
	_cleanup_(ASN1_TYPE_freep) ASN1_TYPE *value = member(list, "", number, V_ASN1_OCTET_STRING);

	return value && ASN1_TYPE_get_octetstring(value, out, size) == size;
}

/* Negative if there is none up to `most`. */
static long read_level(const ASN1_SEQUENCE_ANY *tcb, int number, long most)
{
	_cleanup_(ASN1_TYPE_freep) ASN1_TYPE *value = member(tcb, ".2", number, V_ASN1_INTEGER);
	long level = value ? ASN1_INTEGER_get(value->value.integer) : -1;

	return level <= most ? level : -1;
}

bool pck_read_facts(const X509 *certificate, struct pck_facts *out)
{
	struct reader der = certificate_extension(certificate, SGX_OID);
	_cleanup_(sequence_freep) ASN1_SEQUENCE_ANY *list =
		d2i_ASN1_SEQUENCE_ANY(NULL, &der.next, (long)der.left);
	_cleanup_(ASN1_TYPE_freep) ASN1_TYPE *packed = member(list, "", 2, V_ASN1_SEQUENCE);
	_cleanup_(sequence_freep) ASN1_SEQUENCE_ANY *tcb = unpack(packed);
	long level;

	for (int i = 0; i < TDX_COMPONENTS; i++) {
		level = read_level(tcb, i + 1, UINT8_MAX);
		if (level < 0)
			return false;
		out->cpu_svn[i] = (uint8_t)level;
	}
	level = read_level(tcb, TDX_COMPONENTS + 1, UINT16_MAX);
	out->pce_svn = (uint16_t)level;
	return level >= 0 && read_bytes(list, 1, out->ppid, sizeof(out->ppid)) &&
	       read_bytes(list, 3, out->pce_id, sizeof(out->pce_id)) &&
	       read_bytes(list, 4, out->fmspc, sizeof(out->fmspc));
}
