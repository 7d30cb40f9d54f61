/* SPDX-License-Identifier: Apache-2.0 */
/* Intel's signed TCB info and QE identity, and the steps that its PCS API gives for them. */
#include <strings.h>
#include <time.h>

#include "attestation/json.h"
#include "attestation/tdx.h"

#define SIGNER_NAME "Intel SGX TCB Signing"
#define TCB_INFO "Intel's TCB info"
#define QE_IDENTITY "Intel's QE identity"

static bool is_signed(struct hearing *hearing, const struct tdx_platform *platform,
                      const json_t *statement, const json_t *body, const char *what)
{
	/* Intel signs the body without blanks. Written anew, it is just what is read below. */
	_cleanup_free_ char *text = json_dumps(body, JSON_COMPACT);
	bool seen = false;
	uint8_t signature[64];

	if (!text || !attestation_json_hex(statement, "signature", signature, sizeof(signature)))
		return REFUSE(hearing, "malformed", "%s has no signature", what);
	for (int i = 0; i < sk_X509_num(hearing->certificates); i++) {
		X509 *signer = sk_X509_value(hearing->certificates, i);
		_cleanup_(chain_release) struct chain chain = {};

		if (strcmp(certificate_common_name(X509_get_subject_name(signer)).text,
		           SIGNER_NAME) != 0)
			continue;
		seen = true;
		if (!ecdsa_holds(X509_get0_pubkey(signer), 256, signature, text, strlen(text)))
			continue;
		if (!chain_build(hearing, CHAIN_INTEL, signer, &chain))
			return false;
		if (sk_X509_num(chain.certificates) == 2 &&
		    !X509_cmp(chain_root(&chain), platform->root))
			return true;
		return REFUSE(hearing, "chain", "the quote's root did not certify the signer of %s",
		              what);
	}
	if (seen)
		return REFUSE(hearing, "signature", "'" SIGNER_NAME "' did not sign %s", what);
	return REFUSE(hearing, "chain", "%s needs the certificate of '" SIGNER_NAME "'", what);
}

/* Negative unless the member is a time. */
static int64_t time_of(const json_t *body, const char *key)
{
	struct tm parts = {};
	const char *end = strptime(json_member_text(body, key), "%Y-%m-%dT%H:%M:%SZ", &parts);

	return end && !*end ? timegm(&parts) : -1;
}

static bool is_current(struct hearing *hearing, const json_t *body, const char *what)
{
	int64_t issued = time_of(body, "issueDate"), now = hearing->question->time;

	if (issued >= 0 && issued <= now && now < time_of(body, "nextUpdate"))
		return true;
	return REFUSE(hearing, "tcb", "%s is valid only from %s to %s", what,
	              json_member_text(body, "issueDate"), json_member_text(body, "nextUpdate"));
}

/* With `mask_key`, only those bits of `actual` count. */
static bool has_bytes(const json_t *object, const char *key, const char *mask_key,
                      const uint8_t *actual, size_t size)
{
	uint8_t wanted[48], mask[48];

	memset(mask, 0xff, sizeof(mask));
	if (!attestation_json_hex(object, key, wanted, size) ||
	    (mask_key && !attestation_json_hex(object, mask_key, mask, size)))
		return false;
	for (size_t i = 0; i < size; i++)
		if ((actual[i] & mask[i]) != wanted[i])
			return false;
	return true;
}

static bool reaches(uint64_t level, const json_t *least)
{
	return json_is_integer(least) && (json_int_t)level >= json_integer_value(least);
}

static bool reaches_all(const uint8_t *levels, const json_t *components, size_t first)
{
	for (size_t i = first; i < TDX_COMPONENTS; i++)
		if (!reaches(levels[i], json_object_get(json_array_get(components, i), "svn")))
			return false;
	return true;
}

/* Levels are listed from the best down. */
static const json_t *level_by_svn(const json_t *identity, uint64_t svn)
{
	const json_t *level;
	size_t i;

	json_array_foreach(json_object_get(identity, "tcbLevels"), i, level)
		if (reaches(svn, json_object_get(json_object_get(level, "tcb"), "isvsvn")))
			return level;
	return NULL;
}

/* From major version 1 on the module's two numbers have a list of their own. */
static const json_t *platform_level(const json_t *info, const struct tdx_platform *platform)
{
	const uint8_t *svn = platform->td + TD_TCB_SVN;
	const json_t *level;
	size_t i;

	json_array_foreach(json_object_get(info, "tcbLevels"), i, level) {
		const json_t *tcb = json_object_get(level, "tcb");

		if (reaches_all(platform->pck.cpu_svn, json_object_get(tcb, "sgxtcbcomponents"),
		                0) &&
		    reaches(platform->pck.pce_svn, json_object_get(tcb, "pcesvn")) &&
		    reaches_all(svn, json_object_get(tcb, "tdxtcbcomponents"), svn[1] ? 2 : 0))
			return level;
	}
	return NULL;
}

static void check_status(struct hearing *hearing, const char *part, const json_t *level)
{
	const char *status = json_member_text(level, "tcbStatus");
	const Attest__Reference *reference = hearing->reference;
	bool accepted = !strcmp(status, "UpToDate");
	char name[32];

	if (!level)
		return hearing_refuse(hearing, "tcb",
		                      "the %s is older than any level that Intel lists", part);
	snprintf(name, sizeof(name), "status.%s", part);
	hearing_claim(hearing, name, "%s", status);
	for (size_t i = 0; i < reference->n_tcb_statuses; i++)
		accepted |= !strcmp(status, reference->tcb_statuses[i]);
	if (!accepted || !strcmp(status, "Revoked"))
		hearing_refuse(hearing, "tcb", "Intel rates the %s as '%s'", part, status);
}

static const json_t *module_identity(const json_t *info, uint8_t major)
{
	const json_t *identity;
	char id[16];
	size_t i;

	if (!major)
		return json_object_get(info, "tdxModule");
	snprintf(id, sizeof(id), "TDX_%02X", major);
	json_array_foreach(json_object_get(info, "tdxModuleIdentities"), i, identity)
		if (!strcasecmp(json_member_text(identity, "id"), id))
			return identity;
	return NULL;
}

static void apply_tcb_info(struct hearing *hearing, const struct tdx_platform *platform,
                           const json_t *info)
{
	const uint8_t *td = platform->td, *svn = td + TD_TCB_SVN;
	const json_t *module = module_identity(info, svn[1]);

	if (json_integer_value(json_object_get(info, "version")) != 3 ||
	    json_integer_value(json_object_get(info, "tcbType")))
		return hearing_refuse(hearing, "malformed",
		                      TCB_INFO " is not of version 3, type 0");
	if (!has_bytes(module, "mrsigner", NULL, td + TD_MRSIGNERSEAM, 48) ||
	    !has_bytes(module, "attributes", "attributesMask", td + TD_SEAM_ATTRIBUTES, 8))
		return hearing_refuse(hearing, "tcb", TCB_INFO " does not know this TDX module");
	check_status(hearing, "platform", platform_level(info, platform));
	if (svn[1])
		check_status(hearing, "module", level_by_svn(module, svn[0]));
}

static void apply_qe_identity(struct hearing *hearing, const uint8_t *qe, const json_t *identity)
{
	if (!has_bytes(identity, "mrsigner", NULL, qe + QE_MRSIGNER, 32) ||
	    !has_bytes(identity, "miscselect", "miscselectMask", qe + QE_MISCSELECT, 4) ||
	    !has_bytes(identity, "attributes", "attributesMask", qe + QE_ATTRIBUTES, 16) ||
	    json_integer_value(json_object_get(identity, "isvprodid")) !=
	            (json_int_t)little_endian(qe + QE_PRODUCT, 2))
		return hearing_refuse(hearing, "tcb", QE_IDENTITY " is of another enclave");
	check_status(hearing, "enclave", level_by_svn(identity, little_endian(qe + QE_SVN, 2)));
}

/* Each that fits must hold, so a guest's older statement cannot outvote the verifier's own. */
bool tdx_apply_statements(struct hearing *hearing, const struct tdx_platform *platform)
{
	const struct pck_facts *pck = &platform->pck;
	bool has_info = false, has_identity = false;
	json_int_t evaluation = 0;
	const json_t *statement;
	size_t i;

	json_array_foreach(hearing->statements, i, statement) {
		const json_t *info = json_object_get(statement, "tcbInfo");
		const json_t *body = info ?: json_object_get(statement, "enclaveIdentity");
		const char *id = json_member_text(body, "id"),
			   *what = info ? TCB_INFO : QE_IDENTITY;

		if (body && !is_signed(hearing, platform, statement, body, what))
			return false;
		if (info && !strcmp(id, "TDX") && has_bytes(info, "fmspc", NULL, pck->fmspc, 6) &&
		    has_bytes(info, "pceId", NULL, pck->pce_id, 2)) {
			has_info = true;
			evaluation = MAX(evaluation, json_integer_value(json_object_get(
							     info, "tcbEvaluationDataNumber")));
			if (is_current(hearing, info, what))
				apply_tcb_info(hearing, platform, info);
		} else if (!info && !strcmp(id, "TD_QE")) {
			has_identity = true;
			if (is_current(hearing, body, what))
				apply_qe_identity(hearing, platform->qe, body);
		}
	}
	if (has_info)
		hearing_level(hearing, "evaluation", (uint32_t)evaluation);
	else
		hearing_lacks(hearing, TCB_INFO " for this FMSPC",
		              "firmware with known flaws would pass");
	if (!has_identity)
		hearing_lacks(hearing, QE_IDENTITY,
		              "a quoting enclave with known flaws would pass");
	return true;
}
