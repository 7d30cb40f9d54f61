/* SPDX-License-Identifier: Apache-2.0 */
/* Where the fields of the broker's events go. */
#pragma once

#include "sinks/ocsf_draft.h"

void ocsf_map_request(struct ocsf_draft *draft);
void ocsf_map_tool(struct ocsf_draft *draft);
void ocsf_map_approval(struct ocsf_draft *draft);
void ocsf_map_credential(struct ocsf_draft *draft);
