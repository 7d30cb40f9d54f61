/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/chain.h"

#include <inttypes.h>
#include <search.h>

#include "base/alloc.h"

struct tenant {
	const char *name; /* shares the struct's allocation */
	struct chain_head head;
};

static int tenant_compare(const void *a, const void *b)
{
	return strcmp(((const struct tenant *)a)->name, ((const struct tenant *)b)->name);
}

static struct chain_head *tenant_head(struct chain *chain, const char *name)
{
	struct tenant **found = (struct tenant **)tfind(&(struct tenant){ .name = name },
	                                                &chain->tenants, tenant_compare);
	struct tenant *tenant;
	size_t size;

	if (found)
		return &(*found)->head;
	size = strlen(name) + 1;
	tenant = xcalloc(1, sizeof(*tenant) + size);
	tenant->name = memcpy(tenant + 1, name, size);
	if (!tsearch(tenant, &chain->tenants, tenant_compare))
		abort();
	chain->tenant_count++;
	return &tenant->head;
}

static ProtobufCBinaryData hash_field(const struct chain_head *head)
{
	return (ProtobufCBinaryData){ .len = HASH_SIZE, .data = (uint8_t *)head->hash };
}

static bool hash_equals(ProtobufCBinaryData field, const struct chain_head *head)
{
	return field.len == HASH_SIZE && !memcmp(field.data, head->hash, HASH_SIZE);
}

static void advance(struct chain_head *head, const uint8_t *hash)
{
	head->sequence++;
	memcpy(head->hash, hash, HASH_SIZE);
}

void chain_append(struct chain *chain, const Corpoclaw__Event *event, struct buffer *out)
{
	Corpoclaw__Record record = CORPOCLAW__RECORD__INIT;
	_cleanup_free_ uint8_t *packed =
		xreallocarray(NULL, corpoclaw__event__get_packed_size(event) + 1, 1);
	struct chain_head *tenant;
	const uint8_t *hash;
	uint8_t *payload;

	if (event->tenant)
		record.tenant = event->tenant;
	tenant = tenant_head(chain, record.tenant);
	record.sequence = chain->head.sequence + 1;
	record.previous = hash_field(&chain->head);
	record.tenant_sequence = tenant->sequence + 1;
	record.tenant_previous = hash_field(tenant);
	record.event.len = corpoclaw__event__pack(event, packed);
	record.event.data = packed;

	payload = frame_reserve(out, corpoclaw__record__get_packed_size(&record));
	hash = frame_seal(payload, corpoclaw__record__pack(&record, payload), FRAME_RECORD);
	advance(&chain->head, hash);
	advance(tenant, hash);
}

int chain_follow(struct chain *chain, const Corpoclaw__Record *record, const uint8_t *hash,
                 struct error *err)
{
	struct chain_head *tenant;

	if (record->sequence != chain->head.sequence + 1)
		return error_set(err, EBADMSG, "record %" PRIu64 " stands in its place",
		                 record->sequence);
	if (!hash_equals(record->previous, &chain->head))
		return error_set(
			err, EBADMSG,
			"it does not follow the record before; one of the two was replaced");
	tenant = tenant_head(chain, record->tenant);
	if (record->tenant_sequence != tenant->sequence + 1 ||
	    !hash_equals(record->tenant_previous, tenant))
		return error_set(err, EBADMSG, "it does not follow its tenant's last record");
	advance(&chain->head, hash);
	advance(tenant, hash);
	return 0;
}

static void describe_head(Corpoclaw__ChainHead *out, const char *tenant,
                          const struct chain_head *head)
{
	corpoclaw__chain_head__init(out);
	out->tenant = (char *)tenant;
	out->sequence = head->sequence;
	out->hash = hash_field(head);
}

static void describe_tenant(const void *node, VISIT visit, void *context)
{
	const struct tenant *tenant = *(const struct tenant *const *)node;
	Corpoclaw__SegmentHeader *header = context;

	if (visit == postorder || visit == leaf) /* in order, despite the name */
		describe_head(header->tenants[header->n_tenants++], tenant->name, &tenant->head);
}

int chain_save(const struct chain *chain, struct buffer *out)
{
	size_t count = chain->tenant_count, size;
	_cleanup_free_ Corpoclaw__ChainHead *heads = xcalloc(count + 1, sizeof(*heads));
	_cleanup_free_ Corpoclaw__ChainHead **list =
		(Corpoclaw__ChainHead **)xcalloc(count + 1, sizeof(void *));
	Corpoclaw__SegmentHeader header = CORPOCLAW__SEGMENT_HEADER__INIT;
	uint8_t *payload;

	for (size_t i = 0; i < count; i++)
		list[i] = &heads[i];
	header.tenants = list;
	twalk_r(chain->tenants, describe_tenant, &header);
	header.overall = &heads[count];
	describe_head(header.overall, "", &chain->head);

	size = corpoclaw__segment_header__get_packed_size(&header);
	if (size > FRAME_PAYLOAD_MAX)
		return -E2BIG;
	payload = frame_reserve(out, size);
	frame_seal(payload, corpoclaw__segment_header__pack(&header, payload),
	           FRAME_SEGMENT_HEADER);
	return 0;
}

static bool load_head(struct chain_head *head, const Corpoclaw__ChainHead *stored)
{
	if (!stored || stored->hash.len != HASH_SIZE)
		return false;
	head->sequence = stored->sequence;
	memcpy(head->hash, stored->hash.data, HASH_SIZE);
	return true;
}

int chain_load(struct chain *chain, const struct frame *header)
{
	Corpoclaw__SegmentHeader *stored =
		corpoclaw__segment_header__unpack(NULL, header->size, header->payload);
	bool good;

	if (!stored)
		return -EBADMSG;
	chain_free(chain);
	good = load_head(&chain->head, stored->overall);
	for (size_t i = 0; good && i < stored->n_tenants; i++)
		good = load_head(tenant_head(chain, stored->tenants[i]->tenant),
		                 stored->tenants[i]);
	corpoclaw__segment_header__free_unpacked(stored, NULL);
	return good ? 0 : -EBADMSG;
}

bool chain_matches(const struct chain *chain, const struct frame *header)
{
	_cleanup_buffer_ struct buffer own = {};

	return chain_save(chain, &own) == 0 &&
	       !memcmp(own.data + own.size - HASH_SIZE, header->hash, HASH_SIZE);
}

void chain_free(struct chain *chain)
{
	tdestroy(chain->tenants, free);
	*chain = (struct chain){};
}
