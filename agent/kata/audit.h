/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What is unsafe in a Kata installation. A finding is {check, severity, file, line, detail, fix},
 * with `line` 0 where it is about a whole file.
 */
#pragma once

#include <jansson.h>

#include "agent/kata/settings.h"
#include "cri/handlers.h"
#include "schemas/attestation.pb-c.h"

enum severity {
	SEVERITY_LOW,
	SEVERITY_MEDIUM,
	SEVERITY_HIGH, /* a way to the host or past the filter, or the audit could not be made */
};

struct finding {
	const char *check;
	enum severity severity;
	const char *file;
	size_t line;
	const char *fix;
};

struct kata_version {
	unsigned int number; /* major * 1000000 + minor * 1000 + patch */
	bool is_early;       /* a candidate for that release */
	bool may_be_rust;
};

/* findings.c */
void kata_report(json_t *findings, struct finding finding, const char *format, ...) _printf_(3, 4);
bool kata_is_tolerable(const json_t *findings);
/* False, with a finding at `place`, if someone other than root could change the file. */
bool kata_check_owner(json_t *findings, const char *path, struct finding place);

/* checks.c. The first opens nothing. */
void kata_check_settings(const struct kata_settings *settings, json_t *findings);
void kata_check_files(const struct kata_settings *settings, json_t *findings);

/*
 * confidential.c. `platform` may be unspecified, and containerd's `snapshotter` NULL if not known.
 */
bool kata_claims_confidential(const struct kata_settings *settings);
void kata_check_confidential(const struct kata_settings *settings, Attest__Platform platform,
                             const char *snapshotter, json_t *findings);
bool kata_snapshotter_skips_pull(const char *snapshotter);

/* version.c. `text` is a release's number, or what a shim's --version prints. */
bool kata_version_parse(const char *text, struct kata_version *out);
void kata_check_version(struct kata_version version, const char *file, json_t *findings);

/* audit.c: each gives {name, config, version, ok, findings}, or an array of them. */
/* `version` may be NULL. NULL if the file or the version cannot be read. */
json_t *kata_audit_file(const char *path, const char *version, struct error *err);
/* containerd's file only tells the lines. NULL if containerd cannot be asked. */
json_t *kata_audit_classes(const struct cri *cri, const char *containerd_config, struct error *err);
