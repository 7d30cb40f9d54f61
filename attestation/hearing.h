/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One case while it is judged. A platform's examiner proves the report genuine and notes what it
 * says; judge.c then holds that against the reference. Functions that return a bool return false
 * once they have refused the case, and the first refusal stands.
 */
#pragma once

#include <jansson.h>
#include <openssl/x509.h>
#include <stdbool.h>

#include "attestation/judge.h"
#include "base/cleanup.h"
#include "base/macro.h"
#include "base/openssl.h"
#include "base/reader.h"
#include "base/strings.h"

#define REGISTER_SIZE_MAX 64

struct finding {
	char name[24];
	uint8_t bytes[REGISTER_SIZE_MAX];
	size_t size; /* 0 for a security version, which is in `level` */
	uint32_t level;
};

struct hearing {
	const Attest__Case *question;
	const Attest__Reference *reference; /* never NULL */
	Attest__Verdict *verdict;

	STACK_OF(X509) * certificates; /* none of them trusted */
	STACK_OF(X509_CRL) * crls;
	json_t *statements; /* an array of the collateral that is JSON */

	bool genuine; /* chain and signature have held */
	struct finding *findings;
	size_t finding_count;
	const char *launch;                  /* the name of the launch measurement */
	uint8_t data[ATTESTATION_NONCE_MAX]; /* what the guest chose */
	size_t data_size;
	const char *exposure; /* why the host can read the machine's memory, or NULL */
	char *missing;        /* the first collateral that a full check would have needed */
};

void hearing_refuse(struct hearing *hearing, const char *check, const char *format, ...)
	_printf_(3, 4);
#define REFUSE(...) (hearing_refuse(__VA_ARGS__), false)

void hearing_claim(struct hearing *hearing, const char *name, const char *format, ...)
	_printf_(3, 4);
void hearing_claim_hex(struct hearing *hearing, const char *name, const void *bytes, size_t size);
/* These two are claims that a reference can set terms for. */
void hearing_register(struct hearing *hearing, const char *name, const void *bytes, size_t size);
void hearing_level(struct hearing *hearing, const char *name, uint32_t level);
void hearing_unchecked(struct hearing *hearing, const char *format, ...) _printf_(2, 3);
/* As hearing_unchecked(), and a refusal if the reference requires collateral. */
void hearing_lacks(struct hearing *hearing, const char *what, const char *so);

/* These add to the hearing's certificates, CRLs and statements. */
bool collateral_read(struct hearing *hearing, const uint8_t *bytes, size_t size);
bool collateral_add_pem(struct hearing *hearing, const uint8_t *text, size_t size);
bool collateral_add_certificate(struct hearing *hearing, const uint8_t *der, size_t size);

bool snp_examine(struct hearing *hearing, const uint8_t *report, size_t size);
bool tdx_examine(struct hearing *hearing, const uint8_t *quote, size_t size);
bool nitro_examine(struct hearing *hearing, const uint8_t *document, size_t size);
/* Once the processor's evidence is known to be genuine. */
bool gpu_examine(struct hearing *hearing, const uint8_t *token, size_t size);

static inline uint64_t little_endian(const uint8_t *bytes, size_t width)
{
	uint64_t value = 0;

	while (bytes && width--)
		value = value << 8 | bytes[width];
	return value;
}

static inline bool all_zero(const uint8_t *bytes, size_t size)
{
	while (size && !bytes[size - 1])
		size--;
	return !size;
}
