/* SPDX-License-Identifier: Apache-2.0 */
/*
 * STATE/gpus/ADDRESS.json: how a GPU was found, and how far it has come. It is on the disk before
 * each change that it tells of, and goes only when all is as it was.
 */
#pragma once

#include "agent/gpu/card.h"

/* Each says what is left to do after a crash. */
enum loan_stage {
	LOAN_TAKING,    /* some functions may have left their drivers */
	LOAN_BOUND,     /* VFIO has them all, and they need a reset */
	LOAN_RESTORING, /* as the first */
};

struct loan_function {
	struct pci_address address;
	struct sysfs_text driver;
	struct sysfs_text override;
};

struct loan {
	struct pci_address address;
	struct sysfs_text boot_id;
	struct sysfs_text sandbox;
	char tenant[256];
	char model[256];
	enum gpu_mechanism mechanism;
	enum loan_stage stage;
	char withheld[512]; /* why, or empty */
	struct loan_function functions[CARD_FUNCTIONS_MAX];
	size_t function_count;
};

/* Appends the addresses that have a record. */
void loans_list(const char *state_dir, struct strings *out);
/* -ENOENT if there is none, and -EBADMSG if this version cannot read it. */
int loan_read(const char *state_dir, const char *address, struct loan *out, struct error *err);
int loan_parse(const char *text, size_t size, struct loan *out);
char *loan_format(const struct loan *loan);
int loan_write(const char *state_dir, const struct loan *loan, struct error *err);
int loan_remove(const char *state_dir, const char *address, struct error *err);

/* claim.c: one lock for each GPU, shared by the agents of all state directories. */

enum claim_state {
	CLAIM_FREE,
	CLAIM_RUNNING,   /* for a sandbox that has not ended */
	CLAIM_RETURNING, /* by one who is giving it back */
};

/* Returns a descriptor that holds it, or -EBUSY. */
int claim_take(const char *address, enum claim_state state, struct error *err);
/* From CLAIM_RUNNING to CLAIM_RETURNING. */
void claim_wind_down(int claim);
void claim_release(int *claim);
enum claim_state claim_look(const char *address);
