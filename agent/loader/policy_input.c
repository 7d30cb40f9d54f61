/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/loader/policy_input.h"

#include "agent/loader/policy_files.h"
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

void policy_input_add_as(Corpoclaw__PolicyInput *input, const char *label, json_t *keys)
{
	Corpoclaw__PolicyAddition *addition = xcalloc(1, sizeof(*addition));

	corpoclaw__policy_addition__init(addition);
	json_object_set_new(keys, "version", json_integer(1));
	addition->label = xstrdup(label);
	addition->text = json_dumps(keys, 0) ?: xstrdup("");
	json_decref(keys);
	*ARRAY_PUSH(input->additions, input->n_additions) = addition;
}

struct policy_addition *policy_input_additions(const Corpoclaw__PolicyInput *input,
                                               struct policy_loader *loader)
{
	struct policy_addition *list = xcalloc(input->n_additions + 1, sizeof(*list));

	for (size_t i = 0; i < input->n_additions; i++)
		list[i] = (struct policy_addition){ input->additions[i]->label,
			                            input->additions[i]->text };
	loader->additions = list;
	loader->addition_count = input->n_additions;
	return list;
}

int policy_input_gather(Corpoclaw__PolicyInput *input, struct policy **out, struct error *err)
{
	struct policy_loader loader = policy_files_loader();
	_unused_ _cleanup_free_ struct policy_addition *additions =
		policy_input_additions(input, &loader);

	loader.read = read_and_keep;
	loader.context = input;
	return policy_compile(&loader, *input->path ? input->path : NULL,
	                      (const char *const *)input->profiles, out, err);
}
