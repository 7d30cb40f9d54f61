/* SPDX-License-Identifier: Apache-2.0 */
/* Questions about tokens and identities. A sandbox's supervisor has its keys, and so answers. */
#include "agent/daemon/daemon.h"

static int serve_settings(struct daemon *daemon, struct client *client, struct error *err)
{
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	if (client->peer.uid != 0)
		return error_set(err, EPERM, "only root may open the CA");
	reply.type_case = CORPOCLAW__REPLY__TYPE_IDENTITY;
	reply.identity = daemon->config.identity;
	client_answer(daemon, client, &reply);
	return 0;
}

int credentials_serve(struct daemon *daemon, struct client *client,
                      const Corpoclaw__Request *request, struct error *err)
{
	Corpoclaw__CredentialOrder credential = CORPOCLAW__CREDENTIAL_ORDER__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	struct ward *ward;

	if (request->type_case == CORPOCLAW__REQUEST__TYPE_IDENTITY)
		return serve_settings(daemon, client, err);
	ward = client_choose_ward(daemon, client, request->credential->sandbox, err);
	if (!ward)
		return -ESRCH;
	credential.request = request->credential;
	credential.actor = client->peer.actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_CREDENTIAL;
	order.credential = &credential;
	return client_hand_to_ward(daemon, client, ward, &order, err);
}

void credentials_list_rights(const struct daemon *daemon, const struct peer *owner,
                             const char *user, const char *tenant, struct strings *caveats)
{
	_cleanup_(peer_free) struct peer named = {};
	/* Root may run work for a person who has no account here, and so no groups. */
	const struct peer stranger = { .uid = -1, .gid = -1, .name = (char *)user };

	if (!daemon->config.tokens.rights_count)
		return;
	if (strcmp(user, owner->name) != 0)
		owner = peer_of_account(user, &named) < 0 ? &stranger : &named;
	token_config_caveats(&daemon->config.tokens, owner, tenant, caveats);
}
