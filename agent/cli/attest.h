/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of `corpoclaw attest`. */
#pragma once

#include "schemas/attestation.pb-c.h"

int command_attest_init_data(int argc, char **argv);

void attest_print_text(Attest__Platform platform, const Attest__Verdict *verdict);
void attest_print_json(Attest__Platform platform, const Attest__Verdict *verdict);
/* Reference values that this evidence meets, and with it other machines that run the same guest. */
void attest_print_reference(const Attest__Case *question, const Attest__Verdict *verdict);
