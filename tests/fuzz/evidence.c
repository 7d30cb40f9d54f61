/* SPDX-License-Identifier: Apache-2.0 */
/* All that an auditor is handed: keys, checkpoints, records with their personal fields, and proofs.
 */
#include "agent/verify/export.h"
#include "agent/verify/single.h"
#include "base/alloc.h"
#include "base/message.h"
#include "evidence/heads.h"
#include "evidence/outline.h"
#include "evidence/personal.h"

/* Of tests/system/bundles/edition-3. The seeds have only a few lines of its export. */
#define EXPORT_KEY "vm+f84c97e5+ASN43lr5BZvc4yCItQRyhvABzg5JaY79ETrRyoDXqGtq"

static void read_note(const char *text)
{
	_cleanup_(trust_free) struct trust trust = {};
	_cleanup_buffer_ struct buffer again = {};
	struct checkpoint checkpoint;

	trust_add_text(&trust, "keys", text, strlen(text), NULL);
	if (checkpoint_parse(text, &checkpoint, NULL) < 0)
		return;
	checkpoint_format(&checkpoint, &again);
	if (!checkpoint.hands_over && strncmp(text, again.data, again.size) != 0)
		abort();
	trust_add(&trust, &(struct note_key){ .name = "a" });
	trust_judge(&trust, text, &checkpoint);
}

static void read_personal(const uint8_t *data, size_t size)
{
	_cleanup_buffer_ struct buffer rest = {}, personal = {}, joined = {};
	size_t first = size ? data[0] % size : 0;

	personal_join(
		(ProtobufCBinaryData){ first, (uint8_t *)data + !!size },
		(ProtobufCBinaryData){ size - first - !!size, (uint8_t *)data + first + !!size },
		&joined);
	event_outline_read(&(struct event_outline){},
	                   (ProtobufCBinaryData){ size, (uint8_t *)data });
	personal_split((ProtobufCBinaryData){ size, (uint8_t *)data },
	               (uint8_t[PERSONAL_SALT_SIZE]){}, &rest, &personal);
}

/* As if its checkpoint had been believed. */
static void read_proof(const uint8_t *data, size_t size)
{
	json_auto_t *proof = json_loadb((const char *)data, size, 0, NULL);
	_cleanup_(shown_record_free) struct shown_record shown = {};
	_cleanup_(trust_free) struct trust trust = {};
	const struct checkpoint checkpoint = { .size = size, .tenant_count = size };
	Corpoclaw__HeadProof *head = message_unpack(&corpoclaw__head_proof__descriptor, data, size);
	_cleanup_fclose_ FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;

	if (trust_add_text(&trust, "key", EXPORT_KEY, strlen(EXPORT_KEY), NULL) < 0 ||
	    single_check_inclusion(proof, &checkpoint, &shown, NULL) == 0 ||
	    single_check_consistency(proof, &checkpoint, &(struct checkpoint){}, NULL) == 0 ||
	    (head && head_proof_holds(head, &checkpoint)) ||
	    (in &&
	     export_check(in, "export", &trust, NULL, NULL, &(struct export_summary){}, NULL) == 0))
		abort();
	if (head)
		corpoclaw__head_proof__free_unpacked(head, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup((const char *)data, size);

	read_note(text);
	read_personal(data, size);
	read_proof(data, size);
	return 0;
}
