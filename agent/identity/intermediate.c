/* SPDX-License-Identifier: Apache-2.0 */
/* A CA in the operator's PEM files. They are read for each SVID, so new ones need no reload. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include "agent/identity/authority.h"
#include "agent/paths/trust.h"
#include "base/file.h"
#include "base/openssl.h"

#define FILE_SIZE_MAX (1u << 20)

static int open_pem(const char *path, bool is_secret, BIO **out, struct error *err)
{
	_cleanup_(buffer_wipe) struct buffer text = {};
	struct stat status;
	int r;

	if (stat(path, &status) < 0)
		return error_errno(err, errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "%s is not a file", path);
	if (is_secret && (status.st_mode & 077))
		return error_set(err, EPERM, "others can read the key; run `chmod 600 %s`", path);
	r = path_check_trust(path, 0, err);
	if (r < 0)
		return r;
	r = file_read(AT_FDCWD, path, FILE_SIZE_MAX, &text);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	*out = BIO_new(BIO_s_secmem());
	BIO_set_mem_eof_return(*out, 0);
	BIO_write(*out, text.data, (int)text.size);
	return 0;
}

static int read_certificates(const char *path, certificate_list **out, struct error *err)
{
	_cleanup_(BIO_freep) BIO *text = NULL;
	int r = open_pem(path, false, &text, err);

	if (r < 0)
		return r;
	*out = sk_X509_new_null();
	for (X509 *certificate; (certificate = PEM_read_bio_X509(text, NULL, NULL, ""));)
		if (!sk_X509_push(*out, certificate))
			abort();
	if (sk_X509_num(*out) < 1 || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		r = error_set(err, EBADMSG, "%s: certificate %d is missing or is not PEM", path,
		              sk_X509_num(*out) + 1);
	ERR_clear_error();
	return r;
}

static int read_key(const char *path, EVP_PKEY **out, struct error *err)
{
	_cleanup_(BIO_freep) BIO *text = NULL;
	int r = open_pem(path, true, &text, err);

	if (r < 0)
		return r;
	*out = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
	ERR_clear_error();
	return *out ? 0 : error_set(err, EBADMSG, "%s has no PEM key without a passphrase", path);
}

int authority_open_intermediate(const struct authority_place *place, Corpoclaw__Authority **out,
                                struct error *err)
{
	_cleanup_certificates_ certificate_list *chain = NULL, *roots = NULL;
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = NULL;
	int r = read_certificates(place->settings->chain_file, &chain, err);

	r = r ?: read_certificates(place->settings->bundle_file, &roots, err);
	r = r ?: read_key(place->settings->key_file, &key, err);
	if (r < 0)
		return r;
	*out = authority_new();
	authority_add_signer(*out, key, chain, place->now);
	authority_add_roots(*out, roots);
	return 0;
}
