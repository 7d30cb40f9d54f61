/* SPDX-License-Identifier: Apache-2.0 */
/* Attributes that several OCSF classes have. The caller releases what these return. */
#pragma once

#include "sinks/ocsf_draft.h"

struct ocsf_activity {
	const char *word;
	int id;
	const char *caption;
};

/* The list ends with a NULL word. A word that is not in it names an activity of our own. */
void ocsf_map_activity(struct ocsf_draft *draft, const char *field,
                       const struct ocsf_activity *known);
void ocsf_map_process(struct ocsf_draft *draft, const char *path);
void ocsf_map_duration(struct ocsf_draft *draft);

json_t *ocsf_sandbox_id(const struct ocsf_draft *draft);
json_t *ocsf_process_of(const json_t *flat);
/* NULL for what is no port. */
json_t *ocsf_take_port(struct ocsf_draft *draft, const char *field);
/* For a required attribute: "" if there is no such field. */
json_t *ocsf_take_text(struct ocsf_draft *draft, const char *field);
