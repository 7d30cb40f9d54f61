/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* For a subreaper: kills and reaps all of its descendants. Fails if they outrun it. */
int leftovers_end(void);
