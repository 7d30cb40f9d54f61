/* SPDX-License-Identifier: Apache-2.0 */
#include <openssl/pem.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/identity/authority.h"
#include "base/file.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/scratch.h"

#define START 1800000000
#define LIFE 6000
#define STORE "identity/a.example.embedded"

static Corpoclaw__IdentitySettings settings = CORPOCLAW__IDENTITY_SETTINGS__INIT;

static void set_up(void)
{
	settings.trust_domain = "a.example";
	settings.svid_lifetime_ms = LIFE / SIGNER_SHARES * UINT64_C(1000);
	settings.authority_lifetime_ms = LIFE * UINT64_C(1000);
	scratch_enter();
}

TestSuite(embedded_ca, .init = set_up, .fini = scratch_remove);

static Corpoclaw__Authority *open_at(uint64_t now)
{
	Corpoclaw__Authority *authority = NULL;
	struct error err;

	cr_assert_eq(authority_open(&(struct authority_place){ &settings, scratch, now },
	                            &authority, &err),
	             0, "%s", err.message);
	return authority;
}

/* Whether one who has the roots of `known` accepts an SVID of that time, to its last second. */
static bool is_accepted(const Corpoclaw__Authority *authority, uint64_t now,
                        const Corpoclaw__Authority *known)
{
	_cleanup_certificates_ certificate_list *roots =
		certificates_from_der(known->roots, known->n_roots);
	const struct authority_place place = { &settings, scratch, now };
	_cleanup_(svid_free) struct svid svid = {};
	_cleanup_(X509_freep) X509 *leaf = NULL;
	_cleanup_fclose_ FILE *pem = NULL;
	struct error err;

	cr_assert_eq(authority_issue(authority, &place, "spiffe://a.example/a", &svid, &err), 0,
	             "%s", err.message);
	cr_assert_eq(svid.expires, now + LIFE / SIGNER_SHARES);
	pem = fmemopen(svid.chain.data, svid.chain.size, "r");
	leaf = PEM_read_X509(pem, NULL, NULL, NULL);
	return certificate_verify(leaf, NULL, roots, svid.expires - 1, NULL) == 0;
}

Test(embedded_ca, a_verifier_whose_bundle_is_a_quarter_of_a_life_old_never_notices_a_rotation)
{
	enum {
		STEPS_A_LIFE = 12,
		LAG = 3,
		STEPS = 3 * STEPS_A_LIFE
	};
	Corpoclaw__Authority *seen[STEPS];

	for (size_t i = 0; i < STEPS; i++) {
		uint64_t now = START + i * LIFE / STEPS_A_LIFE;

		seen[i] = open_at(now);
		cr_assert(is_accepted(seen[i], now, seen[i < LAG ? 0 : i - LAG]), "step %zu", i);
		cr_assert_eq(is_accepted(seen[i], now, seen[0]), i < 10, "step %zu", i);
		cr_assert_eq(seen[i]->n_roots, i < 6 ? 1 : 2);
		cr_assert(!i || (seen[i]->sequence > seen[i - 1]->sequence) == !(i % 6));
	}
	for (size_t i = 0; i < STEPS; i++)
		authority_free(seen[i]);
}

Test(embedded_ca, a_clock_that_was_set_back_loses_no_root)
{
	_cleanup_authority_ Corpoclaw__Authority *first = open_at(START),
						 *early = open_at(START / 2),
						 *again = open_at(START + 1);

	cr_assert(is_accepted(early, START / 2, early));
	cr_assert(is_accepted(again, START + 1, first));
}

Test(embedded_ca, many_who_come_at_once_make_one)
{
	_cleanup_authority_ Corpoclaw__Authority *kept = NULL;
	enum {
		RIVALS = 6
	};
	int gate[2], results[2];
	struct stat status;

	cr_assert(pipe(gate) == 0 && pipe(results) == 0);
	for (int i = 0; i < RIVALS; i++) {
		if (fork())
			continue;
		close(gate[1]);
		if (read(gate[0], &(char){ 0 }, 1) == 0 &&
		    authority_open(&(struct authority_place){ &settings, scratch, START }, &kept,
		                   NULL) == 0)
			_exit(write(results[1], kept->signers[0]->key.data, 32) != 32);
		_exit(1);
	}
	close(gate[1]);
	close(results[1]);
	while (wait(NULL) > 0)
		;
	kept = open_at(START);
	for (int i = 0; i < RIVALS; i++) {
		uint8_t key[32];

		cr_assert_eq(read(results[0], key, sizeof(key)), sizeof(key));
		cr_assert_arr_eq(key, kept->signers[0]->key.data, sizeof(key));
	}
	cr_assert(stat(STORE, &status) == 0 && (status.st_mode & 0777) == 0600);
	cr_assert(stat("identity", &status) == 0 && (status.st_mode & 0777) == 0700);
}

Test(embedded_ca, a_damaged_or_newer_file_is_refused_and_left_alone)
{
	static const char *const cases[][2] = {
		{ "", "is damaged" },
		{ "\x08\x01", "is damaged" },
		{ "text", "is damaged" },
		{ "\x08\x02", "from a newer" },
	};

	authority_free(open_at(START));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		Corpoclaw__Authority *authority = NULL;
		struct stat status;
		struct error err;

		file_replace(AT_FDCWD, STORE, cases[i][0], strlen(cases[i][0]), 0600, false);
		cr_assert_lt(authority_open(&(struct authority_place){ &settings, scratch, START },
		                            &authority, &err),
		             0);
		cr_assert(strstr(err.message, cases[i][1]), "%s", err.message);
		cr_assert(stat(STORE, &status) == 0 &&
		          (size_t)status.st_size == strlen(cases[i][0]));
	}
}
