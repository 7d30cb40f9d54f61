/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How a workload and its supervisor speak of phases. The resolver is the one way that every runtime
 * has to the supervisor, so each call is a TXT query for a word and a phase's index. NXDOMAIN says
 * that the sandbox has come that far, SERVFAIL that it has not and will not, and silence "again".
 */
#pragma once

#define PHASE_SIGNAL_ENTER "corpoclaw-enter-"
#define PHASE_SIGNAL_REACHED "corpoclaw-reached-"

/* In the sandbox's own folder: {"version": 1, "phases": [{"name": ..., "run": [...]}]} */
#define PHASE_FILE "phases.json"
#define PHASE_FILE_VERSION 1
