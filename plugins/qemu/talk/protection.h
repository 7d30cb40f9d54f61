/* SPDX-License-Identifier: Apache-2.0 */
/* All that makes a guest a protected one, with SEV-SNP or TDX. */
#pragma once

#include "base/strings.h"
#include "plugins/qemu/talk/qmp.h"
#include "plugins/vm/jail.h"

/* Refuses a machine that this host cannot protect, with every reason. */
int protection_check(const struct corpoclaw_machine *machine, struct error *err);
/* The accelerator, the processor, the firmware and the protection itself. */
void protection_add_options(const struct corpoclaw_protection *protection, struct strings *out);
void protection_add_files(const struct corpoclaw_protection *protection, struct jail_files *files);
/* Asks a QEMU that has not begun its guest. Only attestation proves it to anyone else. */
int protection_confirm(const struct corpoclaw_protection *protection, struct qmp *qmp,
                       struct error *err);
