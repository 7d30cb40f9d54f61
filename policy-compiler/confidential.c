/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/confidential.h"

#include "base/strings.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"
#include "policy-compiler/reference.h"
#include "policy-compiler/terms.h"

struct overlap {
	struct arena *arena;
	const char *conflict; /* the first term that no evidence can meet */
};

typedef int comparator(const void *a, const void *b);

void draft_read_confidential(struct draft *draft, const struct node *node)
{
	const Attest__Reference *reference =
		node ? draft_read_reference(draft, node, "'confidential'") : NULL;

	if (!reference)
		return;
	if (reference->platform == ATTEST__PLATFORM__PLATFORM_NITRO)
		draft_fail(draft, &node->place, "a sandbox's platform is snp or tdx");
	draft->policy->confidential = reference;
	draft->policy->confidential_place = node->place;
}

static int compare_bytes(const void *first, const void *second)
{
	const ProtobufCBinaryData *a = first, *b = second;

	return a->len != b->len || memcmp(a->data, b->data, a->len) != 0;
}

/* Replaces a list with those of its items that the other has too, in their order. */
static void *keep_common(struct overlap *overlap, const void *items, size_t *count,
                         const void *others, size_t other_count, size_t size, comparator *compare)
{
	char *kept = arena_alloc(overlap->arena, *count * size);
	size_t all = *count;

	*count = 0;
	for (size_t i = 0; i < all; i++) {
		const char *item = (const char *)items + i * size;
		size_t j = 0;

		while (j < other_count && compare(item, (const char *)others + j * size))
			j++;
		if (j < other_count)
			memcpy(kept + (*count)++ * size, item, size);
	}
	return kept;
}

#define KEEP_COMMON(overlap, out, other, field, compare)                                  \
	((out)->field = (__typeof__((out)->field))keep_common(                            \
		 overlap, (const void *)(out)->field, &(out)->n_##field,                  \
		 (const void *)(other)->field, (other)->n_##field, sizeof(*(out)->field), \
		 compare))

static void require(struct overlap *overlap, bool possible, const char *term)
{
	if (!possible && !overlap->conflict)
		overlap->conflict = term;
}

/* An empty list of these allows anything. */
static void meet_names(struct overlap *overlap, char ***names, size_t *count, char **others,
                       size_t other_count)
{
	if (!*count) {
		*names = others;
		*count = other_count;
	} else if (other_count) {
		*names = (char **)keep_common(overlap, (void *)*names, count, (void *)others,
		                              other_count, sizeof(char *), strings_compare);
		require(overlap, *count, "gpu");
	}
}

static Attest__GpuReference *meet_gpu(struct overlap *overlap, Attest__GpuReference *a,
                                      Attest__GpuReference *b)
{
	Attest__GpuReference *out;

	if (!a || !b)
		return a ?: b;
	out = arena_copy(overlap->arena, a, sizeof(*a));
	out->count = MAX(a->count, b->count);
	KEEP_COMMON(overlap, out, b, signers, compare_bytes);
	meet_names(overlap, &out->models, &out->n_models, b->models, b->n_models);
	meet_names(overlap, &out->drivers, &out->n_drivers, b->drivers, b->n_drivers);
	meet_names(overlap, &out->vbios, &out->n_vbios, b->vbios, b->n_vbios);
	return out;
}

/* In the walk of two lists that are sorted by name: whose turn it is. NULL is a list's end. */
static int order_of(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !a - !b;
}

#define NAME_AT(reference, field, i) \
	((i) < (reference)->n_##field ? (reference)->field[i]->name : NULL)

static void meet_measurements(struct overlap *overlap, const Attest__Reference *a,
                              const Attest__Reference *b, Attest__Reference *out)
{
	out->measurements = (Attest__Measurement **)arena_alloc(
		overlap->arena, (a->n_measurements + b->n_measurements) * sizeof(void *));
	out->n_measurements = 0;
	for (size_t i = 0, j = 0; i < a->n_measurements || j < b->n_measurements;) {
		int order = order_of(NAME_AT(a, measurements, i), NAME_AT(b, measurements, j));
		Attest__Measurement one = order > 0 ? *b->measurements[j] : *a->measurements[i];

		if (!order)
			KEEP_COMMON(overlap, &one, b->measurements[j], values, compare_bytes);
		require(overlap, one.n_values, one.name);
		out->measurements[out->n_measurements++] =
			arena_copy(overlap->arena, &one, sizeof(one));
		i += order <= 0;
		j += order >= 0;
	}
}

static void meet_floors(struct overlap *overlap, const Attest__Reference *a,
                        const Attest__Reference *b, Attest__Reference *out)
{
	out->tcb = (Attest__TcbFloor **)arena_alloc(overlap->arena,
	                                            (a->n_tcb + b->n_tcb) * sizeof(void *));
	out->n_tcb = 0;
	for (size_t i = 0, j = 0; i < a->n_tcb || j < b->n_tcb;) {
		int order = order_of(NAME_AT(a, tcb, i), NAME_AT(b, tcb, j));
		bool second = order > 0 || (!order && b->tcb[j]->least > a->tcb[i]->least);

		out->tcb[out->n_tcb++] = second ? b->tcb[j] : a->tcb[i];
		i += order <= 0;
		j += order >= 0;
	}
}

static Attest__Reference *meet(struct overlap *overlap, const Attest__Reference *a,
                               const Attest__Reference *b)
{
	Attest__Reference *out = arena_copy(overlap->arena, a, sizeof(*a));

	require(overlap, a->platform == b->platform, "platform");
	meet_measurements(overlap, a, b, out);
	meet_floors(overlap, a, b, out);
	out->allow_debug &= b->allow_debug;
	out->require_collateral |= b->require_collateral;
	KEEP_COMMON(overlap, out, b, test_roots, compare_bytes);
	KEEP_COMMON(overlap, out, b, tcb_statuses, strings_compare);
	out->gpu = meet_gpu(overlap, a->gpu, b->gpu);
	return out;
}

bool confidential_is_within(const Attest__Reference *own, const Attest__Reference *other)
{
	_cleanup_(arena_free) struct arena arena = {};
	struct overlap overlap = { .arena = &arena };

	return !terms_compare(meet(&overlap, own, other), own) && !overlap.conflict;
}

void meet_confidential(struct meeting *meeting)
{
	const struct policy *asked = meeting->asked, *bound = meeting->bound;
	const struct policy *first = asked->confidential ? asked : bound;
	struct overlap overlap = { .arena = meeting->draft->kept };
	struct policy *out = meeting->draft->policy;

	out->confidential = first->confidential;
	out->confidential_place = first->confidential_place;
	if (!asked->confidential || !bound->confidential)
		return;
	out->confidential = meet(&overlap, asked->confidential, bound->confidential);
	if (overlap.conflict)
		draft_fail(meeting->draft, &asked->confidential_place,
		           "'confidential' and %s have no '%s' in common, so no guest could start",
		           meeting->bounding->role, overlap.conflict);
	else if (terms_compare(out->confidential, asked->confidential))
		meeting_cut(meeting, "confidential: evidence must meet the bound's values too");
}
