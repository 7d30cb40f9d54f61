/* SPDX-License-Identifier: Apache-2.0 */
#include <endian.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "keys/devices.h"

#define WORD_MAX 64
#define DER_SEQUENCE 0x30

struct table_entry {
	uint8_t guid[16];
	uint32_t offset, size;
};

int tsm_platform(int entry, Attest__Platform *platform, struct error *err)
{
	_cleanup_buffer_ struct buffer provider = {};
	int r = file_read(entry, "provider", WORD_MAX, &provider);

	if (r < 0 || !provider.size)
		return error_errno(err, r ?: ENXIO, "no driver provides reports in " TSM_REPORTS);
	if (!strcmp(provider.data, "sev_guest\n"))
		*platform = ATTEST__PLATFORM__PLATFORM_SNP;
	else if (!strcmp(provider.data, "tdx_guest\n"))
		*platform = ATTEST__PLATFORM__PLATFORM_TDX;
	else
		return error_set(err, ENOTSUP, "reports come from %.*s, not sev_guest or tdx_guest",
		                 (int)provider.size - 1, provider.data);
	return 0;
}

int tsm_read_certificates(const void *table, size_t size, Attest__Evidence *out, struct error *err)
{
	struct table_entry entry;

	for (size_t at = 0; at + sizeof(entry) <= size; at += sizeof(entry)) {
		_cleanup_buffer_ struct buffer bytes = {};
		size_t offset, length;

		memcpy(&entry, (const char *)table + at, sizeof(entry));
		offset = le32toh(entry.offset);
		length = le32toh(entry.size);
		if (!length)
			return 0;
		if (offset > size || length > size - offset ||
		    out->n_collateral == KEY_COLLATERAL_MAX)
			break;
		buffer_append(&bytes, (const char *)table + offset, length);
		/* A host may have entries of its own, besides DER and PEM. */
		if (*bytes.data == DER_SEQUENCE || *bytes.data == '-')
			key_evidence_add_collateral(out, &bytes);
	}
	return size ? error_set(err, EBADMSG, "the host's table of certificates is damaged") : 0;
}

/* The kernel takes it when the file is closed. */
static int write_nonce(int entry, ProtobufCBinaryData nonce)
{
	_cleanup_close_ int fd = openat(entry, "inblob", O_WRONLY | O_CLOEXEC);
	uint8_t padded[KEY_NONCE_MAX] = {};

	memcpy(padded, nonce.data, MIN(nonce.len, sizeof(padded)));
	return fd < 0 ? -errno : fd_write_all(fd, padded, sizeof(padded));
}

int tsm_collect(int entry, ProtobufCBinaryData nonce, Attest__Evidence *out, struct error *err)
{
	_cleanup_buffer_ struct buffer report = {}, table = {}, generation = {};
	int r = write_nonce(entry, nonce) ?: file_read(entry, "outblob", KEY_EVIDENCE_MAX, &report);

	if (!r && out->platform == ATTEST__PLATFORM__PLATFORM_SNP)
		r = file_read(entry, "auxblob", KEY_EVIDENCE_MAX, &table);
	r = r ?: file_read(entry, "generation", WORD_MAX, &generation);
	if (r < 0 || !report.size)
		return error_errno(err, r ?: ENODATA, "cannot get a report from " TSM_REPORTS);
	if (strcmp(generation.data ?: "", "1\n") != 0)
		return error_set(err, EBUSY, "another process has changed the report's nonce");
	out->report = key_bytes_take(&report);
	return tsm_read_certificates(table.data, table.size, out, err);
}
