/* SPDX-License-Identifier: Apache-2.0 */
/* Where the fields of the events about confidential machines and GPUs go. */
#pragma once

#include "sinks/ocsf_draft.h"

void ocsf_map_attestation(struct ocsf_draft *draft);
void ocsf_map_device(struct ocsf_draft *draft);
