/* SPDX-License-Identifier: Apache-2.0 */
/* How a sandbox came by its labels, and the finding once it has both. */
#pragma once

#include "agent/detect/watching.h"

struct taint {
	char *sources[2];           /* in words, for LABEL_PRIVATE and LABEL_UNTRUSTED; or NULL */
	struct process_info reader; /* of the latest labelled file, where known */
	bool has_fired;
};

/* Before the sandbox can open a file or send a packet. */
int taint_arm(struct supervisor *supervisor, struct error *err);
/* Once the start is in the log. */
void taint_begin(struct supervisor *supervisor);
/* These set the label, unless the kernel has, and respond if it completes the pair. */
void taint_note_file(struct supervisor *supervisor, unsigned int label,
                     const struct watched_access *access);
void taint_note_flow(struct supervisor *supervisor, const struct kernel_report *report);
void taint_note_call(struct supervisor *supervisor, const char *server, const char *what);
/* After the kernel has lost records: it may have set a label that nothing has told of. */
void taint_check(struct supervisor *supervisor);
unsigned int taint_labels_noted(const struct supervisor *supervisor);
