/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/chain.h"

#include <inttypes.h>
#include <search.h>

#include "base/alloc.h"
#include "base/message.h"

struct listing {
	struct tenant_head *heads;
	size_t count;
};

static int tenant_compare(const void *a, const void *b)
{
	return strcmp(((const struct tenant_head *)a)->tenant,
	              ((const struct tenant_head *)b)->tenant);
}

static struct tenant_head *find_or_add(struct chain *chain, const char *name)
{
	struct tenant_head **found = (struct tenant_head **)tfind(
		&(struct tenant_head){ .tenant = name }, &chain->tenants, tenant_compare);
	struct tenant_head *added;
	size_t size;

	if (found)
		return *found;
	size = strlen(name) + 1;
	added = xcalloc(1, sizeof(*added) + size);
	added->tenant = memcpy(added + 1, name, size);
	if (!tsearch(added, &chain->tenants, tenant_compare))
		abort();
	chain->tenant_count++;
	return added;
}

struct chain_head *chain_tenant(struct chain *chain, const char *name)
{
	if (!chain->recent || strcmp(chain->recent->tenant, name) != 0)
		chain->recent = find_or_add(chain, name);
	return &chain->recent->head;
}

static void list_tenant(const void *node, VISIT visit, void *context)
{
	const struct tenant_head *tenant = *(const struct tenant_head *const *)node;
	struct listing *listing = context;

	/* In order, despite the name. */
	if ((visit == postorder || visit == leaf) && tenant->head.sequence)
		listing->heads[listing->count++] = *tenant;
}

struct tenant_head *chain_list_tenants(const struct chain *chain, size_t *count)
{
	struct listing listing = { .heads = xcalloc(chain->tenant_count + 1,
		                                    sizeof(*listing.heads)) };

	twalk_r(chain->tenants, list_tenant, &listing);
	*count = listing.count;
	return listing.heads;
}

static bool links_to(const struct chain_head *head, ProtobufCBinaryData previous)
{
	return hash_is(&head->hash, previous.data, previous.len);
}

int chain_check(struct chain *chain, const Corpoclaw__Record *record, struct error *err)
{
	const struct chain_head *tenant;

	if (record->sequence != chain->head.sequence + 1)
		return error_set(err, EBADMSG, "record %" PRIu64 " stands in its place",
		                 record->sequence);
	if (!links_to(&chain->head, record->previous))
		return error_set(
			err, EBADMSG,
			"it does not follow the record before; one of the two was replaced");
	tenant = chain_tenant(chain, record->tenant);
	if (record->tenant_sequence != tenant->sequence + 1 ||
	    !links_to(tenant, record->tenant_previous))
		return error_set(err, EBADMSG, "it does not follow its tenant's last record");
	return 0;
}

void chain_advance(struct chain *chain, const char *tenant, const struct hash *record)
{
	struct chain_head *own = chain_tenant(chain, tenant);

	chain->head = (struct chain_head){ chain->head.sequence + 1, *record };
	*own = (struct chain_head){ own->sequence + 1, *record };
	tree_add_leaf(&chain->tree, record);
}

void chain_describe(const struct chain *chain, struct checkpoint *out)
{
	_cleanup_(heads_tree_free) struct heads_tree tree = {};
	size_t count;
	_cleanup_free_ struct tenant_head *heads = chain_list_tenants(chain, &count);

	heads_tree_build(&tree, heads, count);
	out->size = chain->tree.size;
	out->root = tree_root(&chain->tree);
	out->tenant_count = count;
	out->tenants_root = tree.root;
}

static Corpoclaw__ChainHead *store_head(Corpoclaw__ChainHead *out, const char *tenant,
                                        const struct chain_head *head)
{
	corpoclaw__chain_head__init(out);
	out->tenant = (char *)tenant;
	out->sequence = head->sequence;
	out->hash = hash_field(&head->hash);
	return out;
}

int chain_save(const struct chain *chain, bool with_peaks, struct buffer *out)
{
	size_t count, size;
	_cleanup_free_ struct tenant_head *tenants = chain_list_tenants(chain, &count);
	_cleanup_free_ Corpoclaw__ChainHead *heads = xcalloc(count + 1, sizeof(*heads));
	_cleanup_free_ Corpoclaw__ChainHead **list =
		(Corpoclaw__ChainHead **)xcalloc(count + 1, sizeof(void *));
	Corpoclaw__SegmentHeader header = CORPOCLAW__SEGMENT_HEADER__INIT;
	ProtobufCBinaryData peaks[TREE_HEIGHT_MAX];
	uint8_t *payload;

	header.overall = store_head(&heads[count], "", &chain->head);
	header.tenants = list;
	header.n_tenants = count;
	for (size_t i = 0; i < count; i++)
		list[i] = store_head(&heads[i], tenants[i].tenant, &tenants[i].head);
	header.peaks = peaks;
	header.n_peaks = with_peaks ? tree_peak_count(&chain->tree) : 0;
	for (size_t i = 0; i < header.n_peaks; i++)
		peaks[i] = hash_field(&chain->tree.peaks[i]);

	size = corpoclaw__segment_header__get_packed_size(&header);
	if (size > FRAME_PAYLOAD_MAX)
		return -E2BIG;
	payload = frame_reserve(out, size);
	frame_seal(payload, corpoclaw__segment_header__pack(&header, payload), HASH_SEGMENT_HEADER);
	return 0;
}

static bool load_head(struct chain_head *head, const Corpoclaw__ChainHead *stored)
{
	if (!stored)
		return false;
	head->sequence = stored->sequence;
	return hash_load(&head->hash, stored->hash.data, stored->hash.len);
}

int chain_load(struct chain *chain, const struct frame *header)
{
	Corpoclaw__SegmentHeader *stored = message_unpack(&corpoclaw__segment_header__descriptor,
	                                                  header->payload, header->size);
	bool good;

	if (!stored)
		return -EBADMSG;
	chain_free(chain);
	good = load_head(&chain->head, stored->overall) && chain->head.sequence <= INT64_MAX &&
	       stored->n_peaks <= TREE_HEIGHT_MAX;
	chain->tree.size = chain->head.sequence;
	for (size_t i = 0; good && i < stored->n_peaks; i++)
		good = hash_load(&chain->tree.peaks[i], stored->peaks[i].data,
		                 stored->peaks[i].len);
	for (size_t i = 0; good && i < stored->n_tenants; i++)
		good = load_head(chain_tenant(chain, stored->tenants[i]->tenant),
		                 stored->tenants[i]);
	corpoclaw__segment_header__free_unpacked(stored, NULL);
	return good ? 0 : -EBADMSG;
}

bool chain_matches(const struct chain *chain, bool with_peaks, const struct frame *header)
{
	_cleanup_buffer_ struct buffer own = {};

	return chain_save(chain, with_peaks, &own) == 0 &&
	       hash_is(header->hash, own.data + own.size - HASH_SIZE, HASH_SIZE);
}

void chain_free(struct chain *chain)
{
	tdestroy(chain->tenants, free);
	*chain = (struct chain){};
}
