/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/loader/allow.h"

#include "agent/loader/policy_input.h"
#include "base/alloc.h"
#include "policy-compiler/range.h"
#include "policy-compiler/values.h"

#define LABEL "--allow"

static int parse(const char *text, char name[static NAME_SIZE], struct port_range *port,
                 struct error *err)
{
	const char *colon = strrchr(text, ':');
	_cleanup_free_ char *host = xstrndup(text, colon ? (size_t)(colon - text) : strlen(text));

	if (strchr(text, '/') || strchr(host, ':') ||
	    policy_parse_cidr(host, &(struct egress_rule){}, NULL) == 0)
		return error_set(err, EINVAL,
		                 "give a name, such as example.com or example.com:8443; an address "
		                 "needs a `cidr` rule in a policy");
	*port = (struct port_range){ HTTPS_PORT, HTTPS_PORT };
	if (policy_parse_name(host, name, err) < 0 ||
	    (colon && policy_parse_ports(colon + 1, port, err) < 0))
		return -EINVAL;
	return port->first == port->last ? 0 : error_set(err, EINVAL, "give one port");
}

int allow_add(Corpoclaw__PolicyInput *input, const char *const *hosts, struct error *err)
{
	json_auto_t *rules = json_array();

	for (; *hosts; hosts++) {
		char name[NAME_SIZE];
		struct port_range port;

		if (json_array_size(rules) == ALLOW_HOSTS_MAX)
			return error_set(err, E2BIG,
			                 "give at most %d of " LABEL ", or write a policy",
			                 ALLOW_HOSTS_MAX);
		if (parse(*hosts, name, &port, err) < 0)
			return error_wrap(err, EINVAL, LABEL " '%.300s'", *hosts);
		json_array_append_new(rules,
		                      json_pack("{ss si}", "name", name, "ports", port.first));
	}
	if (json_array_size(rules))
		policy_input_add_as(input, LABEL, json_pack("{s{sO}}", "egress", "allow", rules));
	return 0;
}

void allow_list(const Corpoclaw__PolicyInput *input, struct strings *out)
{
	for (size_t i = 0; i < input->n_additions; i++) {
		const Corpoclaw__PolicyAddition *addition = input->additions[i];
		json_auto_t *keys =
			strcmp(addition->label, LABEL) ? NULL : json_loads(addition->text, 0, NULL);
		json_t *rules = json_object_get(json_object_get(keys, "egress"), "allow");

		for (size_t j = 0; j < json_array_size(rules) && out->count < ALLOW_HOSTS_MAX;
		     j++) {
			char name[NAME_SIZE];
			const char *given;
			int port;

			if (!json_unpack(json_array_get(rules, j), "{ss si}", "name", &given,
			                 "ports", &port) &&
			    !policy_parse_name(given, name, NULL))
				strings_add(out, xasprintf("%s:%d", name, port));
		}
	}
}
