/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enclave/settings.h"

#include "agent/enclave/address.h"
#include "base/message.h"
#include "policy-compiler/node.h"
#include "policy-compiler/reference.h"

void enclave_link_read(struct draft *draft, const struct node *node, struct secret_sources *secrets)
{
	Corpoclaw__EnclaveLink link = CORPOCLAW__ENCLAVE_LINK__INIT;
	const struct node *address = NULL, *reference = NULL;

	if (!node)
		return;
	NODE_FIELDS(draft, node, "'enclave'", { "address", &address }, { "reference", &reference });
	if (!address)
		return draft_fail(draft, &node->place, "'enclave' needs its 'address'");
	NODE_PARSE(draft, address, "'address'", enclave_address_parse, false,
	           &(struct enclave_address){});
	link.address = (char *)node_text(draft, address, "'address'");
	if (reference)
		link.reference = draft_read_reference(draft, reference, "'reference'");
	if (link.reference && !reference_pins_launch(link.reference))
		draft_fail(draft, &reference->place,
		           "'reference' would take any software; give '%s' in its 'measurements'",
		           reference_unpinned_launch(link.reference));
	for (size_t i = 0; !draft->failed && i < secrets->count; i++) {
		Corpoclaw__EnclaveLink **own = &secrets->items[i]->enclave;

		if (*own) {
			message_free(*own);
			*own = message_copy(&link.base);
		}
	}
}
