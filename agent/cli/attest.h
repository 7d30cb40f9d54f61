/* SPDX-License-Identifier: Apache-2.0 */
/* How `corpoclaw attest verify` shows a verdict. */
#pragma once

#include "schemas/attestation.pb-c.h"

void attest_print_text(Attest__Platform platform, const Attest__Verdict *verdict);
void attest_print_json(Attest__Platform platform, const Attest__Verdict *verdict);
/* Reference values that this evidence meets, and with it other machines that run the same guest. */
void attest_print_reference(const Attest__Case *question, const Attest__Verdict *verdict);
