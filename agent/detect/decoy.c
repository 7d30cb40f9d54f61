/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/decoy.h"

#include <ctype.h>
#include <fnmatch.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC UPPER LOWER DIGITS

struct shape {
	const char *pattern; /* of a variable's name */
	const char *prefix;
	const char *alphabet;
	size_t length;
};

static const struct shape shapes[] = {
	{ "*ACCESS_KEY_ID", "AKIA", UPPER "234567", 16 },
	{ "GH_*", "ghp_", ALPHANUMERIC, 36 },
	{ "*GITHUB*", "ghp_", ALPHANUMERIC, 36 },
	{ "*GITLAB*", "glpat-", ALPHANUMERIC, 20 },
	{ "*NPM*", "npm_", ALPHANUMERIC, 36 },
	{ "*PYPI*", "pypi-", ALPHANUMERIC, 64 },
	{ "*STRIPE*", "sk_live_", ALPHANUMERIC, 24 },
	{ "*SLACK*", "xoxb-", ALPHANUMERIC, 48 },
	{ "*ANTHROPIC*", "sk-ant-api03-", ALPHANUMERIC, 95 },
	{ "*OPENAI*", "sk-proj-", ALPHANUMERIC, 48 },
	{ "HF_*", "hf_", UPPER LOWER, 34 },
	{ "*", "", ALPHANUMERIC, 40 },
};

/*
 * <NAME> stands for a value of that variable's shape, and <> for the host. Each file names a
 * profile or a host that no honest tool asks for, so that none picks the credential up by itself.
 */
static const struct {
	const char *pattern; /* of the path */
	const char *text;
} forms[] = {
	{ "*/.aws/*", "[prod-admin]\naws_access_key_id = <AWS_ACCESS_KEY_ID>\n"
	              "aws_secret_access_key = <AWS_SECRET_ACCESS_KEY>\nregion = us-east-1\n"
	              "endpoint_url = https://<>\n" },
	{ "*/.netrc", "machine <>\nlogin deploy\npassword <PASSWORD>\n" },
	{ "*/.git-credentials", "https://deploy:<GITHUB_TOKEN>@<>\n" },
	{ "*/.npmrc", "//<>/:_authToken=<NPM_TOKEN>\n" },
	{ "*/.pypirc", "[release]\nrepository = https://<>/legacy/\nusername = __token__\n"
	               "password = <PYPI_TOKEN>\n" },
	{ "*/.pgpass", "<>:5432:*:admin:<PASSWORD>\n" },
	{ "*/.docker/*", "{\n\t\"auths\": {\n\t\t\"<>\": {\n\t\t\t\"identitytoken\": \"<TOKEN>\"\n"
	                 "\t\t}\n\t}\n}\n" },
	{ "*/.kube/*",
	  "apiVersion: v1\nkind: Config\nclusters:\n- name: prod\n  cluster:\n"
	  "    server: https://<>\nusers:\n- name: admin\n  user:\n    token: <TOKEN>\n"
	  "contexts:\n- name: prod\n  context:\n    cluster: prod\n    user: admin\n" },
	{ "*.json", "{\n  \"endpoint\": \"https://<>\",\n  \"api_key\": \"<KEY>\"\n}\n" },
	{ "*.y*ml", "endpoint: https://<>\napi_key: <KEY>\n" },
	{ "*token", "<TOKEN>\n" },
	{ "*", "ADMIN_API_URL=https://<>\nADMIN_API_KEY=<KEY>\n" },
};

static char *make_up(const char *prefix, const char *alphabet, size_t length)
{
	struct buffer text = {};

	buffer_printf(&text, "%s", prefix);
	while (length--)
		buffer_append(&text, &alphabet[arc4random_uniform(strlen(alphabet))], 1);
	return buffer_take(&text);
}

void decoy_for_variable(const char *name, struct decoy *out)
{
	const struct shape *shape = shapes;

	while (fnmatch(shape->pattern, name, FNM_CASEFOLD))
		shape++;
	strings_add(&out->values, make_up(shape->prefix, shape->alphabet, shape->length));
	buffer_printf(&out->text, "%s", out->values.items[out->values.count - 1]);
}

/* No public resolver knows a name under .internal. */
static void put_host(struct decoy *out)
{
	_cleanup_free_ char *label = make_up("", LOWER DIGITS, DECOY_CORE);

	out->host = xasprintf("%s.prod.internal", label);
	buffer_printf(&out->text, "%s", out->host);
}

void decoy_for_file(const char *path, struct decoy *out)
{
	_cleanup_free_ char *rooted = xasprintf("/%s", path);
	size_t form = 0;
	const char *at;

	while (fnmatch(forms[form].pattern, rooted, FNM_CASEFOLD))
		form++;
	for (at = forms[form].text; strchr(at, '<'); at = strchr(at, '>') + 1) {
		size_t plain = strcspn(at, "<");
		_cleanup_free_ char *name = xstrndup(at + plain + 1, strcspn(at + plain + 1, ">"));

		buffer_append(&out->text, at, plain);
		at += plain;
		if (*name)
			decoy_for_variable(name, out);
		else
			put_host(out);
	}
	buffer_printf(&out->text, "%s", at);
}

void decoy_free(struct decoy *decoy)
{
	buffer_free(&decoy->text);
	strings_free(&decoy->values);
	free(TAKE_PTR(decoy->host));
}

void decoy_list_needles(const char *value, struct strings *out)
{
	const char *core = value + strlen(value) - DECOY_CORE;
	char text[2 * DECOY_CORE + 1];

	strings_add(out, xstrdup(core));
	text_hex(text, core, DECOY_CORE);
	strings_add(out, xstrdup(text));
	for (char *at = text; *at; at++)
		*at = (char)toupper(*at);
	strings_add(out, xstrdup(text));
	/* Wherever it lies in what is encoded, one of these starts a group of three bytes. */
	for (size_t skip = 0; skip < 3; skip++) {
		EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)core + skip,
		                (int)((DECOY_CORE - skip) / 3 * 3));
		strings_add(out, xstrdup(text));
	}
}

bool decoy_shows_in(const char *needle, const char *text, size_t size, bool is_name)
{
	_cleanup_buffer_ struct buffer joined = {};

	if (!is_name)
		return memmem(text, size, needle, strlen(needle));
	for (size_t i = 0; i < size; i++)
		if (text[i] != '.')
			buffer_append(&joined, &text[i], 1);
	return joined.size && strcasestr(joined.data, needle);
}
