/* SPDX-License-Identifier: Apache-2.0 */
/* The broker parses what a workload sends, so its reports are taken for that workload's own. */
#pragma once

#include <stdbool.h>

#include "schemas/broker.pb-c.h"

#define BROKER_REPORT_MAX (1u << 20)
#define BROKER_FIELD_MAX (16u << 10) /* of an event; a longer one is cut */

/*
 * For a report that came from unpacking. False if no broker of this build would send it. Else its
 * event, if it has one, is now fit for the log: fields bounded, and strings valid and printable.
 */
bool broker_report_tame(Broker__Report *report);
