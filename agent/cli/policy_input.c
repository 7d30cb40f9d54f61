/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/policy_input.h"

#include "agent/cli/policy_files.h"
#include "base/alloc.h"

static int read_and_keep(void *context, const char *path, struct buffer *out)
{
	Corpoclaw__PolicyInput *input = context;
	int r = policy_files_read(NULL, path, out);
	Corpoclaw__PolicySource *source;
	struct buffer copy = {};

	if (r < 0)
		return r;
	buffer_append(&copy, out->data, out->size);
	source = xcalloc(1, sizeof(*source));
	corpoclaw__policy_source__init(source);
	source->path = xstrdup(path);
	source->real_path = realpath(path, NULL) ?: "";
	source->text = (ProtobufCBinaryData){ copy.size, (uint8_t *)copy.data };
	*ARRAY_PUSH(input->sources, input->n_sources) = source;
	return 0;
}

int policy_input_gather(Corpoclaw__PolicyInput *input, struct policy **out, struct error *err)
{
	struct policy_loader loader = policy_files_loader();

	loader.read = read_and_keep;
	loader.context = input;
	return policy_compile(&loader, *input->path ? input->path : NULL,
	                      (const char *const *)input->profiles, out, err);
}
