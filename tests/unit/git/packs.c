/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded histories, packed in every way, against a walk of the history itself. */
#include <openssl/sha.h>

#include "agent/broker/git/pkt_line.h"
#include "tests/fuzz/git_invariants.h"
#include "tests/unit/policy/sample.h"

#define COMMITS 12

struct model {
	uint64_t state;
	size_t id_size;
	struct {
		struct buffer text;
		struct object_id id;
		unsigned int parents; /* a bit for each */
		size_t offset;        /* 0 if it is not in the pack */
	} commits[COMMITS];
	struct buffer objects;
	uint8_t object_count;
};

static void model_free(struct model *model)
{
	for (size_t i = 0; i < COMMITS; i++)
		buffer_free(&model->commits[i].text);
	buffer_free(&model->objects);
}

static struct object_id_text name_of(const struct model *model, size_t commit)
{
	return object_id_format(&model->commits[commit].id, model->id_size);
}

/* Each also names, where git does not look for one, a parent that it does not have. */
static void make_commit(struct model *model, size_t i)
{
	struct buffer *text = &model->commits[i].text;
	_cleanup_buffer_ struct buffer hashed = {};

	buffer_printf(text, "tree %0*d\n", (int)(2 * model->id_size), 7);
	for (uint32_t left = i ? sample_random(&model->state, 4) : 0; left; left--) {
		size_t parent = i - 1 - sample_random(&model->state, MIN(i, 3));

		model->commits[i].parents |= 1u << parent;
		buffer_printf(text, "parent %s\n", name_of(model, parent).text);
	}
	buffer_printf(text, "author a <a> %zu +0000\nparent %s\n\nparent %s\n", i,
	              name_of(model, 0).text, name_of(model, 0).text);
	buffer_printf(&hashed, "commit %zu%c%s", text->size, 0, text->data);
	(model->id_size == SHA1_ID_SIZE ? SHA1 : SHA256)((uint8_t *)hashed.data, hashed.size,
	                                                 model->commits[i].id.bytes);
}

static void put_byte(struct buffer *out, unsigned int byte)
{
	buffer_append(out, &(uint8_t){ byte }, 1);
}

static void put_size(struct buffer *out, size_t size)
{
	for (; size > 0x7f; size >>= 7)
		put_byte(out, size | 0x80);
	put_byte(out, size);
}

static void deflate_into(struct buffer *out, const struct buffer *text, int window_bits)
{
	z_stream stream = { .next_in = (uint8_t *)text->data, .avail_in = text->size };
	size_t room = text->size + 64;

	cr_assert_eq(deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 1, Z_DEFAULT_STRATEGY),
	             Z_OK);
	room = MAX(room, deflateBound(&stream, text->size));
	stream.next_out = buffer_extend(out, room);
	stream.avail_out = room;
	cr_assert_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
	buffer_truncate(out, out->size - stream.avail_out);
	deflateEnd(&stream);
}

static void put_object(struct model *model, unsigned int type, const void *base, size_t base_size,
                       const struct buffer *text)
{
	put_byte(&model->objects, 0x80 | type << 4 | (text->size & 15));
	put_size(&model->objects, text->size >> 4);
	buffer_append(&model->objects, base, base_size);
	deflate_into(&model->objects, text, MAX_WBITS);
	model->object_count++;
}

static void put_delta(struct model *model, size_t i, size_t base)
{
	const struct buffer *text = &model->commits[i].text;
	size_t distance = model->commits[i].offset - model->commits[base].offset;
	uint8_t far[] = { 0x80 | ((distance >> 7) - 1), distance & 0x7f };
	_cleanup_buffer_ struct buffer delta = {};

	put_size(&delta, model->commits[base].text.size);
	put_size(&delta, text->size);
	buffer_append(&delta, "\x90\x05\x91\x05\x20", 5); /* two copies, of what all begin with */
	for (size_t at = 37; at < text->size; at += 127) {
		put_byte(&delta, MIN(127, text->size - at));
		buffer_append(&delta, text->data + at, MIN(127, text->size - at));
	}
	if (sample_random(&model->state, 2))
		put_object(model, 7, &model->commits[base].id, model->id_size, &delta);
	else
		put_object(model, 6, far + (distance < 128), 2 - (distance < 128), &delta);
}

static void make_model(struct model *model, uint64_t seed)
{
	*model = (struct model){ .state = seed,
		                 .id_size = seed % 2 ? SHA1_ID_SIZE : SHA256_ID_SIZE };
	for (size_t i = 0; i < COMMITS; i++)
		make_commit(model, i);
	for (size_t i = COMMITS; i--;) {
		size_t base = i + sample_random(&model->state, COMMITS - i);

		/* One that is left out comes as a blob or a tag, which must count for nothing. */
		if (!sample_random(&model->state, 6)) {
			put_object(model, 3 + i % 2, NULL, 0, &model->commits[i].text);
			continue;
		}
		model->commits[i].offset = 12 + model->objects.size;
		if (base != i && model->commits[base].offset)
			put_delta(model, i, base);
		else
			put_object(model, 1, NULL, 0, &model->commits[i].text);
	}
}

static bool reaches(const struct model *model, size_t old, bool through_pack_alone)
{
	unsigned int seen = 1u << (COMMITS - 1);

	for (size_t i = COMMITS; i--;)
		if (seen >> i & 1 && (model->commits[i].offset || !through_pack_alone))
			seen |= model->commits[i].parents;
	return seen >> old & 1;
}

static void write_push(const struct model *model, size_t old, struct buffer *out)
{
	buffer_printf(out, "%04zx%s %s refs/heads/a%cobject-format=%s0000", 4 * model->id_size + 39,
	              name_of(model, old).text, name_of(model, COMMITS - 1).text, 0,
	              model->id_size == SHA1_ID_SIZE ? "sha1  " : "sha256");
	buffer_append(out, "PACK\0\0\0\2\0\0\0", 11);
	put_byte(out, model->object_count);
	buffer_append(out, model->objects.data, model->objects.size);
}

Test(git_pack, descent_is_proven_just_when_the_pack_shows_it)
{
	size_t proven = 0;

	for (uint64_t seed = 1; seed <= 600; seed++) {
		_cleanup_(model_free) struct model model;
		_cleanup_(trial_free) struct trial trial = { .is_gzip = seed % 3 == 0 };
		_cleanup_buffer_ struct buffer body = {}, zipped = {};
		const struct buffer *sent = trial.is_gzip ? &zipped : &body;
		size_t old = seed / 2 % (COMMITS - 1);

		make_model(&model, seed);
		write_push(&model, old, &body);
		deflate_into(&zipped, &body, 16 + MAX_WBITS);
		run_trial(&trial, sent->data, sent->size, 1 + sample_random(&model.state, 300));
		cr_assert_null(trial.fault, "seed %lu: %s", seed, trial.fault);
		cr_assert_eq(trial_passes(&trial), reaches(&model, old, true), "seed %lu", seed);
		proven += trial_passes(&trial);
	}
	cr_expect(proven > 100 && proven < 500, "%zu", proven);
}

Test(git_pack, no_damage_proves_what_is_not_so)
{
	for (uint64_t seed = 1; seed <= 600; seed++) {
		_cleanup_(model_free) struct model model;
		_cleanup_(trial_free) struct trial trial = {};
		_cleanup_buffer_ struct buffer body = {};
		size_t old = seed / 2 % (COMMITS - 1);

		make_model(&model, seed);
		model.objects.data[sample_random(&model.state, model.objects.size)] ^=
			(char)(1 << sample_random(&model.state, 7));
		write_push(&model, old, &body);
		run_trial(&trial, body.data, body.size, 500);
		cr_assert(trial.is_over && (!trial_passes(&trial) || reaches(&model, old, false)),
		          "seed %lu", seed);
	}
}

/* With a tip in the pack, and `old` one of its parents. */
static size_t make_plain_model(struct model *model)
{
	for (uint64_t seed = 1;; seed += 2, model_free(model)) {
		make_model(model, seed);
		if (model->commits[COMMITS - 1].offset && model->commits[COMMITS - 1].parents)
			return __builtin_ctz(model->commits[COMMITS - 1].parents);
	}
}

Test(git_pack, a_pushed_commit_that_is_called_shallow_proves_nothing)
{
	_cleanup_(model_free) struct model model;
	_cleanup_(trial_free) struct trial trial = {};
	_cleanup_buffer_ struct buffer body = {};
	size_t old = make_plain_model(&model);

	pkt_printf(&body, "shallow %s\n", name_of(&model, COMMITS - 1).text);
	write_push(&model, old, &body);
	run_trial(&trial, body.data, body.size, body.size);
	cr_expect(!trial.fault && trial_needs_approval(&trial) && !trial.history);
}

Test(git_pack, reading_stops_at_its_limits)
{
	for (size_t mib = 1; mib <= 128; mib *= 128) {
		_cleanup_(model_free) struct model model;
		_cleanup_(trial_free) struct trial trial = {};
		_cleanup_buffer_ struct buffer body = {}, zeros = {}, blob = {};
		size_t old = make_plain_model(&model);

		memset(buffer_extend(&zeros, 1 << 20), 0, 1 << 20);
		put_byte(&blob, 3 << 4);
		deflate_into(&blob, &zeros, MAX_WBITS);
		buffer_truncate(&model.objects, 0);
		for (size_t i = 0; i < mib; i++)
			buffer_append(&model.objects, blob.data, blob.size);
		model.object_count = mib;
		put_object(&model, 1, NULL, 0, &model.commits[COMMITS - 1].text);
		write_push(&model, old, &body);
		run_trial(&trial, body.data, body.size, body.size);
		cr_expect_eq(trial_passes(&trial), mib << 20 < PACK_INFLATED_MAX);
	}
}

Test(git_pack, commands_in_a_second_gzip_member_are_refused)
{
	_cleanup_(trial_free) struct trial trial = { .is_gzip = true };
	_cleanup_buffer_ struct buffer flush = {}, body = {};

	buffer_printf(&flush, PKT_FLUSH);
	deflate_into(&body, &flush, 16 + MAX_WBITS);
	deflate_into(&body, &flush, 16 + MAX_WBITS);
	run_trial(&trial, body.data, body.size, 1);
	cr_expect_str_eq(trial.fault, "it is not one gzip stream");
}
