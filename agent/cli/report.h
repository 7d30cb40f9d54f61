/* SPDX-License-Identifier: Apache-2.0 */
/* What the two forms of `corpoclaw report` share. */
#pragma once

#include "agent/audit/query.h"
#include "agent/verify/verify.h"

struct report_request {
	struct log_filter scope;
	struct verify_basis basis;
	const char *output, *evidence, *verify, *key;
	bool json;
};

/* These two return an exit status. */
int report_verify_bundle(struct report_request *request);
int report_save_page(const struct report_request *request, const struct buffer *page);

void report_print_verdict(const json_t *findings);
/* -EBADMSG if the log calls a machine attested, and its evidence does not. */
int report_check_attestations(const json_t *findings, struct error *err);
