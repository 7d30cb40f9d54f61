/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/file.h"
#include "tests/fuzz/bundle_invariants.h"
#include "tests/unit/configuration.h"
#include "tests/unit/scratch.h"

static struct author author = { .signer = SIGNER_INIT, .key.name = "ops" };
static struct trust keys;
static const struct signed_by by = { "prod", &keys };

static void set_up(void)
{
	scratch_enter();
	cr_assert_eq(signer_make_key("key", NULL), 0);
	cr_assert_eq(signer_start(&author.signer, NULL, "key", NULL), 0);
	memcpy(author.key.public, author.signer.public, NOTE_PUBLIC_SIZE);
	trust_add(&keys, &author.key);
}

static void tear_down(void)
{
	signer_stop(&author.signer);
	trust_free(&keys);
	scratch_remove();
}

TestSuite(rollout, .init = set_up, .fini = tear_down);

static json_t *set_allowing(const char *host)
{
	_cleanup_free_ char *text = xasprintf("version: 1\negress: {allow: [{name: %s}]}\n", host);
	json_t *set;

	cr_assert_eq(file_replace(AT_FDCWD, "a.yaml", text, strlen(text), 0600, false), 0);
	cr_assert_eq(policy_set_gather(&set, NULL), 0);
	return set;
}

static void write_sample(struct buffer *text)
{
	_cleanup_(rollout_free) struct rollout rollout = {
		.origin.fleet = "prod",
		.serial = 7,
		.current = set_allowing("a.example.com"),
		.candidate = set_allowing("b.example.com"),
		.nodes = json_pack("{s[s]}", "zone", "a"),
	};

	cr_assert_eq(rollout_write(&rollout, &author, text, NULL), 0);
}

static void spoil(struct buffer *text, unsigned int *seed)
{
	static const char likely[] = "0129-\"[]{},: \n\r\tn";
	size_t at = rand_r(seed) % text->size;

	if (rand_r(seed) % 8 == 0)
		buffer_truncate(text, at);
	else if (rand_r(seed) % 2)
		text->data[at] = likely[rand_r(seed) % sizeof(likely)];
	else
		text->data[at] ^= (char)(1 << rand_r(seed) % 8);
}

Test(rollout, whatever_is_believed_is_what_was_signed)
{
	_cleanup_(rollout_free) struct rollout genuine = {};
	_cleanup_buffer_ struct buffer text = {};
	unsigned int seed = 1, refused = 0;

	write_sample(&text);
	cr_assert_eq(rollout_read(text.data, text.size, &by, &genuine, NULL), 0);
	for (int i = 0; i < 600; i++) {
		_cleanup_(rollout_free) struct rollout read = {};
		_cleanup_buffer_ struct buffer copy = {};

		buffer_append(&copy, text.data, text.size);
		spoil(&copy, &seed);
		if (rollout_read(copy.data, copy.size, &by, &read, NULL) < 0)
			refused++;
		else
			cr_assert(json_equal(read.origin.body, genuine.origin.body) &&
			          rollout_supersedes(&read, &genuine, NULL) == 0);
	}
	cr_assert_gt(refused, 500);
}

Test(rollout, a_spoilt_body_is_refused_or_sound)
{
	const struct fleet_order order = { .origin.fleet = "prod",
		                           .action = ORDER_BAR,
		                           .target = { "task", "t" },
		                           .reason = "",
		                           .issued_ns = 1,
		                           .expires_ns = 2 };
	_cleanup_buffer_ struct buffer bundle = {}, text = {};
	unsigned int seed = 2;

	write_sample(&bundle);
	cr_assert_eq(order_write(&order, &author, &text, NULL), 0);
	cr_assert_lt(rollout_read(text.data, text.size, &by, &(struct rollout){}, NULL), 0);
	for (int i = 0; i < 600; i++) {
		_cleanup_buffer_ struct buffer body = {};

		buffer_printf(&body, "%s", strstr(i % 2 ? text.data : bundle.data, "\n{") + 1);
		spoil(&body, &seed);
		cr_assert(fleet_input_holds(body.data, body.size), "%s", body.data);
	}
}

Test(rollout, each_step_moves_the_nodes_that_it_names)
{
	json_auto_t *old = set_allowing("a.example.com"), *new = set_allowing("b.example.com"),
		    *nodes = json_pack("{s[ss] s[s]}", "zone", "a", "b", "gpu", "yes"),
		    *chosen = json_object(), *other = json_pack("{ss}", "zone", "b");
	static const char file[] = "\xef\xbb\xbf# all\r\n\r\n zone = b\r\ngpu=\"yes\"";
	_cleanup_(rollout_free) struct rollout rollout = {};
	struct error err;

	cr_assert_eq(labels_add_text(chosen, "f", file, strlen(file), NULL), 0);
	cr_assert_lt(labels_add_text(chosen, "f", "\nzone", 5, &err), 0);
	cr_assert(strstr(err.message, "f:2:1: "));
	rollout_propose(&rollout, old);
	rollout_propose(&rollout, new);
	cr_assert_eq(rollout_stance(&rollout, chosen).enforced, old);
	cr_assert_eq(rollout_promote(&rollout, nodes, NULL), 0);
	cr_assert_eq(rollout_stance(&rollout, chosen).enforced, new);
	cr_assert_eq(rollout_stance(&rollout, other).enforced, old);
	cr_assert_eq(rollout_stance(&rollout, other).shadow, new);
	rollout_propose(&rollout, new);
	cr_assert_str_eq(rollout_stance(&rollout, chosen).stage, "shadow");
	cr_assert_eq(rollout_promote(&rollout, NULL, NULL), 0);
	cr_assert_eq(rollout_stance(&rollout, other).enforced, new);
	rollout_propose(&rollout, old);
	cr_assert_eq(rollout_roll_back(&rollout, NULL), 0);
	cr_assert(rollout.current == new && !rollout.candidate);
	cr_assert_eq(rollout_roll_back(&rollout, NULL), 0);
	cr_assert_eq(rollout.current, old);
	cr_assert_lt(rollout_roll_back(&rollout, NULL), 0);
}

Test(rollout, settings_that_could_not_work_are_refused)
{
	static const char *const cases[][2] = {
		{ "{bundle: /b}", "needs 'name'" },
		{ "{name: p, bundle: /b}", "needs 'keys'" },
		{ "{name: p, keys: [k]}", "not a public key" },
		{ "{labels: {a: b c}}", "no label" },
		{ "{name: p, orders: {sink: s, topic: t}}", "no kafka sink named 's'" },
		{ "{name: p, orders: {sink: k, topic: log}}", "topic of their own" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err;
		int r = CONFIGURE(&config, &err,
		                  "version: 1\nfleet: %s\nsinks: [{name: k, type: kafka, brokers: "
		                  "['localhost:1'], topic: log}]",
		                  cases[i][0]);

		cr_assert_lt(r, 0);
		cr_expect(strstr(err.message, "a.yaml:2:") && strstr(err.message, cases[i][1]),
		          "%s", err.message);
	}
}
