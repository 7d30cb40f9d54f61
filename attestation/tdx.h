/* SPDX-License-Identifier: Apache-2.0 */
/* A TDX quote, from Intel's "TDX DCAP Quoting Library API", appendix A.3. */
#pragma once

#include "attestation/chain.h"

enum td_offset {
	TD_TCB_SVN = 0, /* 16 of them: the module's, its major version, the late microcode's... */
	TD_MRSEAM = 16,
	TD_MRSIGNERSEAM = 64,
	TD_SEAM_ATTRIBUTES = 112,
	TD_ATTRIBUTES = 120,
	TD_XFAM = 128,
	TD_MRTD = 136,
	TD_MRCONFIGID = 184,
	TD_MROWNER = 232,
	TD_MROWNERCONFIG = 280,
	TD_RTMR = 328,
	TD_REPORT_DATA = 520,
	TD_SIZE_1_0 = 584,
	TD_MRSERVICETD = 600,
	TD_SIZE_1_5 = 648,
};

/* The quoting enclave's SGX report. */
enum qe_offset {
	QE_MISCSELECT = 16,
	QE_ATTRIBUTES = 48,
	QE_MRSIGNER = 128,
	QE_PRODUCT = 256,
	QE_SVN = 258,
	QE_REPORT_DATA = 320,
	QE_SIZE = 384,
};

#define TDX_COMPONENTS 16

/* What Intel certifies of a platform in its PCK certificate. */
struct pck_facts {
	uint8_t ppid[16];
	uint8_t pce_id[2];
	uint8_t fmspc[6];
	uint8_t cpu_svn[TDX_COMPONENTS];
	uint16_t pce_svn;
};

struct tdx_platform {
	const uint8_t *td;
	const uint8_t *qe;
	struct pck_facts pck;
	X509 *root;
};

bool pck_read_facts(const X509 *certificate, struct pck_facts *out);
/* Holds the platform against the TCB infos and QE identities among the collateral. */
bool tdx_apply_statements(struct hearing *hearing, const struct tdx_platform *platform);
