/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/choice/boots.h"

#include <criterion/criterion.h>
#include <jansson.h>

#include "tests/unit/scratch.h"

#define RECORD "boots/fake.json"

static const char *version = "Fake 1.0";

static int identify(struct corpoclaw_message *message)
{
	snprintf(message->text, sizeof(message->text), "%s", version);
	return 0;
}

static const struct corpoclaw_plugin vmm = { .name = "fake", .identify = identify };

TestSuite(choice_boots, .init = scratch_enter, .fini = scratch_remove);

static int recall(void)
{
	return boots_recall(scratch, &vmm, NULL);
}

Test(choice_boots, an_answer_holds_for_one_version_of_the_vmm)
{
	struct error detail;

	cr_assert_eq(recall(), -EAGAIN);
	cr_assert_eq(boots_record(scratch, &vmm, "it \"hung\" \xff\x1b", NULL), 0);
	cr_assert_eq(boots_recall(scratch, &vmm, &detail), -ENODEV);
	cr_assert(strstr(detail.message, "it \"hung\" \\xff\\x1b"), "%s", detail.message);
	version = "Fake 1.1 \xff";
	cr_assert_eq(recall(), -EAGAIN);
	cr_assert_eq(boots_record(scratch, &vmm, NULL, NULL), 0);
	cr_assert_eq(recall(), 0);
}

static int recall_with(const char *key, json_t *value)
{
	json_auto_t *record = NULL;

	cr_assert_eq(boots_record(scratch, &vmm, NULL, NULL), 0);
	record = json_load_file(RECORD, 0, NULL);
	cr_assert_eq(json_object_set_new(record, key, value) ?: json_dump_file(record, RECORD, 0),
	             0);
	return recall();
}

Test(choice_boots, one_from_another_boot_or_in_another_form_is_no_answer)
{
	cr_assert_eq(recall_with("added_later", json_true()), 0);
	cr_assert_eq(recall_with("boot_id", json_string("earlier")), -EAGAIN);
	cr_assert_eq(recall_with("version", json_integer(2)), -EAGAIN);
	cr_assert_eq(recall_with("booted", json_string("yes")), -EAGAIN);
	cr_assert_eq(truncate(RECORD, 9), 0);
	cr_assert_eq(recall(), -EAGAIN);
}

Test(choice_boots, a_users_failure_only_calls_for_a_new_probe)
{
	cr_assert_eq(boots_record(scratch, &vmm, "it hung", NULL), 0);
	boots_witness(scratch, &vmm, false);
	cr_assert_eq(recall(), -ENODEV);
	boots_witness(scratch, &vmm, true);
	cr_assert_eq(recall(), 0);
	boots_witness(scratch, &vmm, false);
	cr_assert_eq(recall(), -EAGAIN);
}
