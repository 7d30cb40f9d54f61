/* SPDX-License-Identifier: Apache-2.0 */
/* Policies compiled from memory, and a seeded source of choices. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "policy-compiler/policy.h"
#include "tests/unit/list.h"

#define V1 "version: 1\n"
#define ALLOW(rules) V1 "egress: {allow: [" rules "]}\n"
#define EIGHT_TIMES(text) text text text text text text text text
#define HEX64(digit) EIGHT_TIMES(EIGHT_TIMES(digit))
#define _cleanup_policy_ _cleanup_(policy_freep)

/* Pairs of path and contents. The first is compiled; profiles are in /profiles. */
#define FILES(...) LIST(__VA_ARGS__)

/* NULL, with `err` filled in, when it is refused. */
struct policy *sample_try(const char *const *files, struct error *err);
struct policy *sample_compile_files(const char *const *files);
/* As the file p.yaml. */
struct policy *sample_compile(const char *text);
/* The first under the second, as its ceiling. */
struct policy *sample_under(const char *asked, const char *bound);
/* By their digests. */
bool sample_is(const struct policy *policy, const char *text);
bool sample_means_the_same(const char *first, const char *second);
void sample_expect_error(const char *const *files, const char *place, const char *cause);

/* Below `bound`. */
uint32_t sample_random(uint64_t *state, uint32_t bound);
#define SAMPLE_PICK(state, array) ((array)[sample_random(state, ARRAY_SIZE(array))])
