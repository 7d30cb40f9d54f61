/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/sink_settings_invariants.h"
#include "tests/unit/configuration.h"
#include "tests/unit/scratch.h"

#define KAFKA_OPTION "type: kafka, topic: t, brokers: 'a:1', options: {\n   "

static void enter_folder(void)
{
	scratch_enter();
	scratch_write("secret", BYTE_ORDER_MARK "hunter2\r\n\r\n");
	scratch_write("two-lines", "hunter2\nX-Other: header\n");
	scratch_write("blank", " \n");
	scratch_write("url", "http://hooks.example.com/hunter2\n");
}

TestSuite(sink_settings, .init = enter_folder, .fini = scratch_remove);

static int parse(const char *entry, struct config *config, struct error *err)
{
	return CONFIGURE(config, err, "version: 1\nsinks:\n- {name: a, %s}", entry);
}

Test(sink_settings, reads_each_field)
{
	_cleanup_(config_free) struct config config = {};
	const Corpoclaw__SinkSettings *settings;
	struct error err;

	setenv("CREDENTIALS_DIRECTORY", scratch, 1);
	cr_assert_eq(
		parse("type: Kafka, brokers: ['a:1, b:2', '[::1]:3'], topic: t, tls: true, "
	              "user: u, password_file: 'credential:secret', personal: no, start: NOW, "
	              "sasl_mechanism: scram-sha-256, tenants: [z, b], options: {Client.ID: c}",
	              &config, &err),
		0, "%s", err.message);
	settings = sink_list_find(&config.sinks, "a");
	cr_assert_str_eq(settings->config->type, "kafka");
	cr_assert_str_eq(settings->config->format, "protobuf");
	cr_assert_str_eq(settings->config->address, "a:1,b:2,[::1]:3");
	cr_assert_str_eq(settings->config->secret, "hunter2");
	cr_assert_str_eq(settings->config->sasl_mechanism, "SCRAM-SHA-256");
	cr_assert_str_eq(settings->config->options[0]->name, "client.id");
	cr_assert_str_eq(settings->config->options[0]->value, "c");
	cr_assert_str_eq(settings->tenants[0], "b");
	cr_assert(settings->config->tls && settings->withhold_personal && settings->start_now);
}

Test(sink_settings, names_the_place_and_the_cause_but_no_secret)
{
	static const char *const cases[][2] = {
		{ "type: file, path: /a, topic: t", "a.yaml:3:42: a sink of type file takes no" },
		{ "type: file", "a.yaml:3:3: a sink of type file needs 'path'" },
		{ "type: file, path: a", "absolute" },
		{ "type: file, path: /a}\n- {name: a, type: file, path: /b",
		  "a.yaml:4:10: another" },
		{ "type: file, path: /a}\n- {name: b, type: file, path: /a",
		  "writes to this file" },
		{ "type: kafak", "did you mean 'kafka'" },
		{ "type: kafka, topic: t, brokers: a", "HOST:PORT" },
		{ "type: kafka, topic: t, brokers: 'a:65536'", "HOST:PORT" },
		{ "type: kafka, topic: t, brokers: 'a:1', options: {sasl.password: hunter2}",
		  "is a secret" },
		{ "type: kafka, brokers: 'a:1',\n   topic: 'a/{tenant}'",
		  "a.yaml:4:11: 'a/{tenant}' is no topic" },
		{ KAFKA_OPTION "acks: 1}", "a.yaml:4:4: the option 'acks' cannot be set" },
		{ KAFKA_OPTION "enable.ssl.certificate.verification: false}", "cannot be set" },
		{ KAFKA_OPTION "socket.timeout: 10}", "cannot be set" },
		{ KAFKA_OPTION "batch.size: 1MB}",
		  "a.yaml:4:16: 'batch.size' takes a whole number" },
		{ KAFKA_OPTION "compression.type: zst}", "one of: none, gzip" },
		{ "type: syslog, address: 'a:1', tls: false", "always uses TLS" },
		{ "type: splunk, url: 'https://a', token: hunter2", "'token_file'" },
		{ "type: splunk, url: 'https://a', token_file: hunter2", "No such file" },
		{ "type: splunk, url: 'https://a', token_file: two-lines", "one line" },
		{ "type: splunk, url: 'https://a', token_file: blank", "is empty" },
		{ "type: splunk, url: 'https://a', token_file: .", "not a regular file" },
		{ "type: otlp, url: 'https://u:hunter2@a'", "no user or password" },
		{ "type: otlp, url: 'https://a', headers: {Authorization: hunter2}",
		  "'header_files'" },
		{ "type: otlp, url: 'https://a', headers: {'A: b': c}", "is no name" },
		{ "type: otlp, url: 'https://a', tls: {ca_file: secret}", "PEM" },
		{ "type: otlp, url: 'http://a', tls: true", "https://" },
		{ "type: webhook, format: slack, url_file: secret", "starts with https://" },
		{ "type: webhook, format: slack, url: 'https://a', start: oldest", "no 'start'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err;

		cr_assert_lt(parse(cases[i][0], &config, &err), 0, "%s", cases[i][0]);
		cr_expect(strstr(err.message, cases[i][1]) && !strstr(err.message, "hunter2"), "%s",
		          err.message);
	}
}

Test(sink_settings, a_secret_leaves_the_host_in_clear_text_only_when_allowed)
{
	static const struct {
		const char *entry;
		bool exposed;
	} cases[] = {
		{ "type: otlp, token_file: secret, url: 'https://a'", false },
		{ "type: otlp, token_file: secret, url: 'http://127.0.0.9:1/x'", false },
		{ "type: otlp, token_file: secret, url: 'http://[::1]'", false },
		{ "type: otlp, token_file: secret, url: 'HTTP://LocalHost'", false },
		{ "type: otlp, url: 'http://a'", false },
		{ "type: otlp, token_file: secret, url: 'http://127.0.0.1.example.com'", true },
		{ "type: otlp, token_file: secret, url: 'http://localhost', proxy: 'http://a'",
		  true },
		{ "type: otlp, header_files: {x-key: secret}, url: 'http://192.0.2.1'", true },
		{ "type: webhook, format: slack, url_file: url", true },
		{ "type: kafka, topic: t, user: u, password_file: secret, brokers: "
		  "'localhost:1,a:1'",
		  true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *allowed =
			xasprintf("%s, allow_clear_text: true", cases[i].entry);
		_cleanup_(config_free) struct config config = {}, other = {};
		struct error err = {};

		parse(cases[i].entry, &config, &err);
		cr_expect(cases[i].exposed ? !!strstr(err.message, "clear text") : !*err.message,
		          "%s: %s", cases[i].entry, err.message);
		cr_expect_eq(parse(allowed, &other, &err), 0, "%s", err.message);
	}
}

Test(sink_settings, secrets_are_hidden_even_where_a_reply_is_cut)
{
	Corpoclaw__SinkConfig config = CORPOCLAW__SINK_CONFIG__INIT;
	char text[] = "no /T0/B1 for hunter2hunter2, nor for hunte";

	config.type = "webhook";
	config.address = "https://hooks.example.com/T0/B1";
	config.secret = "hunter2";
	sink_hide_secrets(&config, text);
	cr_assert_str_eq(text, "no /*** for ******, nor for ***");
}

Test(sink_settings, a_basic_login_is_hidden_as_it_was_sent)
{
	Corpoclaw__SinkConfig config = CORPOCLAW__SINK_CONFIG__INIT;
	char text[] = "Authorization: Basic dTpodW50ZXIy, or Basic dTpodW50";

	config.user = "u";
	config.secret = "hunter2";
	sink_hide_secrets(&config, text);
	cr_assert_str_eq(text, "Authorization: Basic ***, or Basic ***");
}

Test(sink_settings, any_text_is_taken_or_refused_with_a_place)
{
	static const char *const pieces[] = { "a",    ":",   "1",   "[",  "]",    "::1",
		                              "/",    "@",   "?",   ", ", "\n  ", "tenants",
		                              ": ",   "{",   "}",   "..", "é",    "\xff",
		                              "\x1b", "s3c", "ret", "'",  "tls" };
	unsigned int seed = 1;

	for (int round = 0; round < 1500; round++) {
		_cleanup_buffer_ struct buffer text = {};

		for (int count = 1 + rand_r(&seed) % (round % 50 ? 6 : 400); count; count--)
			buffer_printf(&text, "%s", pieces[rand_r(&seed) % ARRAY_SIZE(pieces)]);
		cr_assert(sink_invariants_hold(text.data), "%s", text.data);
	}
}
