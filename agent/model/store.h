/* SPDX-License-Identifier: Apache-2.0 */
/*
 * STATE/models/v1/, which only root may enter:
 *
 *     blobs/DIGEST            weights and manifests, each once however many models have it
 *     checked/DIGEST          how that file looked when its hash was last right
 *     names/HASH              a record: a name, its tenants and its blobs. A sandbox locks it
 *     retired/ID              a record that has been removed or replaced, until nobody holds it
 *     partial/DIGEST/DIGEST   what has arrived of a manifest's blobs
 *
 * A record comes last and goes first, so a crash leaves no model with a part missing.
 */
#pragma once

#include "agent/model/record.h"

#define MODEL_STORE "models/v1"

struct model_store {
	char *path;
	int dir; /* negative if there is no store yet */
};

#define MODEL_STORE_INIT { .dir = -1 }

int model_store_open(const char *state_dir, struct model_store *store, struct error *err);
/* Makes it if need be, and waits to be the only one who changes it. Starts never wait. */
int model_store_open_locked(const char *state_dir, struct model_store *store, struct error *err);
void model_store_close(struct model_store *store);
/* Waits until what a folder of the store lists is on the disk. */
int model_store_flush(const struct model_store *store, const char *folder);

/* 1 with the record, 0 if there is none. Its blobs stay until it is freed. */
int model_store_hold(const struct model_store *store, const struct model_name *name,
                     struct model_record *out, struct error *err);
/* Sorted by name. If one is damaged, it fails with the others listed. */
int model_store_list(const struct model_store *store, struct model_records *out, struct error *err);

/* These need the lock. */
int model_store_publish(const struct model_store *store, const struct model_record *record,
                        struct error *err);
int model_store_retire(const struct model_store *store, const struct model_name *name,
                       struct error *err);
/* Deletes the blobs that no name and no sandbox has. Returns how many retired records are held. */
int model_store_sweep(const struct model_store *store, uint64_t *freed, struct error *err);
/* Deletes what unfinished pulls have left. */
int model_store_drop_partial(const struct model_store *store, uint64_t *freed, struct error *err);
