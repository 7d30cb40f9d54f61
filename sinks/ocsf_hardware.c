/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/ocsf_hardware.h"

#include "sinks/ocsf_parts.h"

void ocsf_map_attestation(struct ocsf_draft *draft)
{
	static const struct ocsf_activity purposes[] = { { "key_release", 2, "Read" }, {} };

	ocsf_map_activity(draft, "purpose", purposes);
	ocsf_put(draft, "entity.uid", ocsf_take_text(draft, "measurement"));
	ocsf_put_enum(draft, "entity.type", OCSF_OTHER, "Confidential Machine");
	ocsf_move(draft, "resource", "message");
	ocsf_move(draft, "record", "raw_data");
}

void ocsf_map_device(struct ocsf_draft *draft)
{
	static const struct ocsf_activity actions[] = {
		{ "lend", 6, "Enroll" },
		{ "return", 7, "Unenroll" },
		{ "withhold", 12, "Suspend" },
		{},
	};

	ocsf_map_activity(draft, "action", actions);
	ocsf_put(draft, "entity.uid", ocsf_take_text(draft, "address"));
	ocsf_put_enum(draft, "entity.type", OCSF_OTHER, "GPU");
	ocsf_move(draft, "model", "entity.name");
	ocsf_move(draft, "detail", "message");
}
