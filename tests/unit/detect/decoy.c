/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/decoy.h"

#include <ctype.h>
#include <jansson.h>
#include <openssl/evp.h>

#include "agent/watch/watched.h"
#include "base/alloc.h"
#include "base/text.h"
#include "tests/unit/policy/sample.h"

static bool gives_away(const char *value, const char *text, bool is_name)
{
	_cleanup_(strings_free) struct strings needles = {};
	bool found = false;

	decoy_list_needles(value, &needles);
	for (size_t i = 0; i < needles.count; i++)
		found |= decoy_shows_in(needles.items[i], text, strlen(text), is_name);
	return found;
}

Test(decoy, a_value_shows_in_each_form_and_another_does_not)
{
	uint64_t seed = 7;

	for (int round = 0; round < 200; round++) {
		_cleanup_(decoy_free) struct decoy decoy = {}, other = {};
		_cleanup_free_ char *plain = NULL, *name = NULL;
		int before = (int)sample_random(&seed, 9),
		    split = 1 + (int)sample_random(&seed, 19);
		const char *variable = round % 2 ? "AWS_ACCESS_KEY_ID" : "GITHUB_TOKEN";
		char hex[256], base64[256];

		decoy_for_variable(variable, &decoy);
		decoy_for_variable(variable, &other);
		plain = xasprintf("%.*s%s%.*s", before, "username:", decoy.text.data, round % 3,
		                  "\r\n");
		text_hex(hex, plain, strlen(plain));
		EVP_EncodeBlock((unsigned char *)base64, (unsigned char *)plain,
		                (int)strlen(plain));
		name = xasprintf("%.*s.%s.example", split, decoy.text.data,
		                 decoy.text.data + split);
		for (char *at = name; *at; at++)
			*at = (char)tolower(*at);

		for (const char *const *text = LIST(plain, hex, base64, name); *text; text++) {
			cr_assert(gives_away(decoy.text.data, *text, *text == name), "%s", *text);
			cr_assert_not(gives_away(other.text.data, *text, *text == name), "%s",
			              *text);
		}
	}
}

Test(decoy, a_file_has_its_format_and_holds_its_values)
{
	for (const char *const *path =
	             LIST("~/.aws/credentials", "~/.netrc", ".npmrc", "~/.docker/config.json",
	                  "~/.kube/config", "key.JSON", "~/.vault-token", ".env.production");
	     *path; path++) {
		_cleanup_(decoy_free) struct decoy decoy = {};
		json_auto_t *json = NULL;

		decoy_for_file(*path, &decoy);
		cr_assert_gt(decoy.values.count, 0, "%s", *path);
		for (size_t i = 0; i < decoy.values.count; i++)
			cr_expect(strstr(decoy.text.data, decoy.values.items[i]));
		cr_expect(!decoy.host || strstr(decoy.text.data, decoy.host));
		cr_expect_not(strpbrk(decoy.text.data, "<>"), "%s", decoy.text.data);
		json = json_loads(decoy.text.data, 0, NULL);
		cr_expect_eq(json_is_object(json), strcasestr(*path, ".json") != NULL, "%s", *path);
	}
}

Test(credential_names, are_told_from_their_lookalikes)
{
	for (const char *const *path =
	             LIST("/.env", "/a/.env.local", "/a/Server.PEM", "/h/.aws/credentials",
	                  "/h/.kube/config", "/h/.ssh/id_rsa", "/h/.config/gh/hosts.yml");
	     *path; path++)
		cr_expect(path_looks_like_credential(*path), "%s", *path);
	for (const char *const *path =
	             LIST("", "/", "/a/.env.example", "/a/.env.d/x", "/a/x.env", "/a/cacert.pem",
	                  "/a/id_rsa.pub", "/config", "/a/credentials.py", "/a.pem/b");
	     *path; path++)
		cr_expect_not(path_looks_like_credential(*path), "%s", *path);
}
