/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/ssh_invariants.h"

/* The input is laid over a good message, so that a short run gets deep. */
static struct reader overlaid(struct buffer *message, const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < MIN(size, message->size); i++)
		((uint8_t *)message->data)[i] ^= data[i];
	return all_of(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct signer_trial trial;
	_cleanup_buffer_ struct buffer binding = {}, login = {}, file = {}, text = {};
	_cleanup_ssh_key_ struct ssh_key key = {};

	if (!trial.user.key)
		signer_trial_start(&trial);
	binding = binding_of(&trial.host, &trial.host, "id", 0);
	login = login_of(&trial.user, "id", "git", &trial.host);
	buffer_append(&text, data, size);
	buffer_append(&file, trial.key_file.data, trial.key_file.size);
	overlaid(&file, data, size);
	ssh_key_read_private(file.data, file.size, &key, NULL);
	if (!host_key_holds_up(text.data) ||
	    !signer_holds_up(&trial, reader_of(data, size), all_of(&login)) ||
	    !signer_holds_up(&trial, all_of(&binding), overlaid(&login, data, size)) ||
	    !signer_holds_up(&trial, overlaid(&binding, data, size), overlaid(&login, data, size)))
		abort();
	return 0;
}
