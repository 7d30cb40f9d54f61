/* SPDX-License-Identifier: Apache-2.0 */
/* It speaks CBOR, and always the same few bytes around the nonce and the document. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "keys/devices.h"

#define RESPONSE_MAX 0x3000
#define CBOR_SHORT_BYTES 0x40 /* plus the size, up to 23 */
#define CBOR_BYTES_8 0x58

/* As in <linux/nsm.h>, which came with Linux 6.8. Amazon's older driver takes the same. */
struct nsm_message {
	uint64_t request, request_size, response, response_size;
};

#define NSM_RAW _IOWR(0x0a, 0, struct nsm_message)

void nsm_write_request(ProtobufCBinaryData nonce, struct buffer *out)
{
	buffer_printf(out, "\xa1\x6b%s\xa3\x69%s\xf6\x65%s", "Attestation", "user_data", "nonce");
	if (nonce.len < CBOR_BYTES_8 - CBOR_SHORT_BYTES)
		buffer_append(out, &(uint8_t){ CBOR_SHORT_BYTES + nonce.len }, 1);
	else
		buffer_append(out, (uint8_t[]){ CBOR_BYTES_8, nonce.len }, 2);
	buffer_append(out, nonce.data, nonce.len);
	buffer_printf(out, "\x6a%s\xf6", "public_key");
}

int nsm_read_response(const void *response, size_t size, Attest__Evidence *out, struct error *err)
{
	/* {"Attestation": {"document": bytes, with a size of 16 bits}} */
	static const char success[] = "\241\153Attestation\241\150document\131";
	static const char failure[] = "\241\145Error";
	const size_t start = strlen(success) + 2, word = strlen(failure) + 1;
	_cleanup_buffer_ struct buffer document = {};
	const uint8_t *bytes = response;

	if (size > word && !memcmp(bytes, failure, strlen(failure)))
		return error_set(err, EIO, NSM_DEVICE " answers %.*s", (int)MIN(size - word, 40),
		                 (const char *)bytes + word);
	if (size < start || memcmp(bytes, success, strlen(success)) != 0 ||
	    (size_t)(bytes[start - 2] << 8 | bytes[start - 1]) != size - start)
		return error_set(err, EBADMSG, NSM_DEVICE " has not answered with a document");
	buffer_append(&document, bytes + start, size - start);
	out->report = key_bytes_take(&document);
	return 0;
}

int nsm_collect(ProtobufCBinaryData nonce, Attest__Evidence *out, struct error *err)
{
	_cleanup_close_ int fd = open(NSM_DEVICE, O_RDWR | O_CLOEXEC);
	_cleanup_buffer_ struct buffer request = {};
	uint8_t response[RESPONSE_MAX] = {};
	struct nsm_message message;

	if (fd < 0)
		return error_errno(err, errno, "cannot open " NSM_DEVICE);
	nsm_write_request(nonce, &request);
	message = (struct nsm_message){ (uintptr_t)request.data, request.size, (uintptr_t)response,
		                        sizeof(response) };
	if (ioctl(fd, NSM_RAW, &message) < 0)
		return error_errno(err, errno, "cannot get a document from " NSM_DEVICE);
	return nsm_read_response(response, MIN(message.response_size, sizeof(response)), out, err);
}
