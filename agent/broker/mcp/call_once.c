/* SPDX-License-Identifier: Apache-2.0 */
/* Idempotency: a call with a key reaches the server once. */
#include "agent/broker/mcp/call.h"

#define META_KEY "corpoclaw/idempotency-key"

static void replay(struct call *call, const struct receipt *receipt)
{
	json_t *response;

	if (!receipt->response.size)
		return call_refuse(call, 0, "idempotency",
		                   "this call was sent before, and its result is lost or no longer "
		                   "kept; find out what it did before you make another");
	response = json_read(receipt->response.data, receipt->response.size, NULL);
	json_object_set(response, "id", call_id(call));
	if (call_is_stateless(call))
		json_object_set_new(json_object_get(response, "result"), "resultType",
		                    json_string("complete"));
	call->redacted = receipt->redacted;
	call_end(call, response, (struct verdict){ .outcome = "replayed" });
}

bool call_claim_key(struct call *call)
{
	const char *given =
		json_string_value(rpc_meta(call->message, META_KEY)) ?: call->caller.key;
	json_auto_t *deed = NULL, *name = NULL;
	struct json_hash key, hash;
	struct receipt *receipt;

	if (!*given && (call->terms->needs_key || rpc_meta(call->message, META_KEY))) {
		call_refuse(call, 0, "idempotency", "the call needs a string in _meta[\"%s\"]",
		            META_KEY);
		return false;
	}
	if (call->receipt || (!*given && !call->terms->once))
		return true;
	deed = json_pack("[sO]", call->tool, rpc_param(call->request, "arguments"));
	name = json_string_nocheck(given);
	hash = json_hash(deed);
	key = call->terms->once ? hash : json_hash(name);
	receipt = receipts_find(&call->gateway->receipts, &key);
	if (!receipt) {
		call->receipt = receipts_open(&call->gateway->receipts, &key, &hash);
		if (call->receipt)
			return true;
		call_refuse(call, 0, "idempotency", "all %d idempotency keys are used",
		            RECEIPTS_MAX);
	} else if (strcmp(receipt->call.text, hash.text) != 0) {
		call_refuse(call, 0, "idempotency",
		            "that idempotency key was used for another tool or other arguments");
	} else if (receipt->settled) {
		replay(call, receipt);
	} else {
		call->stage = STAGE_QUEUED;
	}
	return false;
}

void call_settle_key(struct call *call, const json_t *response, bool may_have_run)
{
	struct receipt *receipt = TAKE_PTR(call->receipt);
	struct call *other;

	if (!receipt)
		return;
	receipt->redacted = call->redacted;
	if (may_have_run)
		receipts_settle(&call->gateway->receipts, receipt, response);
	else
		receipts_drop(&call->gateway->receipts, receipt);
	TAILQ_FOREACH(other, &call->gateway->calls, link) {
		if (other->stage == STAGE_QUEUED) {
			other->stage = STAGE_NEW;
			call_later(other, 0, call_check_tool);
		}
	}
}
