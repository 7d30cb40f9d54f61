/* SPDX-License-Identifier: Apache-2.0 */
/* What real clients, servers and networks do while a flow is being checked. None of it kills. */
#include <ctype.h>

#include "tests/unit/filter/named.h"

/* No rule can name localhost or an address, so such a name gets another last letter. */
static void make_name_listable(struct capture *capture)
{
	size_t length = strlen(capture->name);
	const uint8_t *found;

	if (!length ||
	    (strcmp(capture->name, "localhost") != 0 && !isdigit(capture->name[length - 1])))
		return;
	found = memmem(capture->stream.data, capture->stream.size, capture->name, length);
	capture->stream =
		with_byte(capture->stream, found - capture->stream.data + length - 1, 'x');
	capture->name[length - 1] = 'x';
}

FILTER_TEST(real_hellos_get_their_verdicts)
{
	static const size_t segment_sizes[] = { 100, 1440, SIZE_MAX };
	struct box *box = box_create(NULL), *stranger = NAMED_BOX("kill");
	struct capture capture;

	while (capture_next(&capture)) {
		bool named = *capture.name;
		const char *refusal =
			named ? "drop kill:wrong_server_name" : "drop kill:no_server_name";
		char policy[512];

		EXPECT(send_in_segments(CONNECT(stranger), capture.stream, 1440), refusal);
		cr_expect_str_eq(stranger->last.text.name, capture.name, "%s", capture.file);

		make_name_listable(&capture);
		snprintf(policy, sizeof(policy), ALLOW("{name: %s, cidr: " SERVER "}"),
		         named ? capture.name : "a.example");
		box_set_policy(box, policy);
		for (size_t i = 0; i < ARRAY_SIZE(segment_sizes); i++)
			EXPECT(send_in_segments(CONNECT(box), capture.stream, segment_sizes[i]),
			       named ? "pass open" : refusal);
	}
}

FILTER_TEST(early_data_passes_or_waits)
{
	struct box *box = NAMED_BOX("kill");
	struct bytes early = records(TLS_APPLICATION_DATA, filler(2 * HELLO_STREAM_MAX), 16384);
	struct conversation *talk = CONNECT(box);

	EXPECT(client_says(talk, join(GOOD, CHANGE_CIPHER_SPEC)), "pass open");
	EXPECT(send_in_segments(talk, early, 1400), "drop");
	cr_expect_gt(talk->sent[OUT], HELLO_STREAM_MAX - 1400);
	EXPECT(server_says(talk, server_hello()), "pass");
	EXPECT(send_in_segments(talk, early, 1400), "pass");
	cr_expect_eq(box_count(box, OWN_HELLO_CHUNKS), 0);

	talk = CONNECT(box);
	early = records(TLS_APPLICATION_DATA, filler(500), 200);
	EXPECT(client_says(talk, join(GOOD, early)), "pass open");
	EXPECT(server_says(talk, hello_retry_request()), "pass");
	EXPECT(client_says(talk, join(early, GOOD)), "pass");
}

FILTER_TEST(handshakes_survive_loss_ecn_and_fast_open)
{
	struct conversation *talk = TCP_TO(NAMED_BOX("kill"), SERVER, 443), second = *talk;

	EXPECT(send_at(talk, OUT, SYN | ECN, -1, GOOD), "drop");
	EXPECT(send_at(talk, OUT, SYN | ECN, -1, NOTHING), "pass");
	EXPECT(knock(talk), "pass");
	EXPECT(send_at(talk, IN, SYN | ACK | ECN, -1, NOTHING), "pass");
	second.start[IN] += 1 << 24;
	EXPECT(send_at(&second, IN, SYN | ACK, -1, NOTHING), "pass");
	EXPECT(send_next(talk, OUT, ECN, GOOD), "pass open");

	second.start[IN] = talk->start[IN];
	EXPECT(send_at(&second, IN, SYN | ACK, -1, NOTHING), "pass");
	EXPECT(send_at(talk, OUT, ACK, 0, GOOD), "pass");
}

FILTER_TEST(keep_alives_and_window_probes_pass)
{
	struct conversation *talk = CONNECT(NAMED_BOX("kill"));
	struct bytes hello = GOOD;

	EXPECT(send_at(talk, OUT, ACK, -1, NOTHING), "pass");
	EXPECT(send_at(talk, IN, ACK, -1, TEXT("\0")), "pass");
	EXPECT(send_in_segments(talk, slice(hello, 0, 30), 30), "pass");
	EXPECT(send_at(talk, OUT, ACK, 29, NOTHING), "pass");
	EXPECT(send_at(talk, OUT, ACK, 29, TEXT("\0")), "pass"); /* as gVisor does */
	EXPECT(client_says(talk, slice(hello, 30, SIZE_MAX)), "pass open");
	/* The server does not have this one yet. */
	EXPECT(send_at(talk, OUT, ACK, (int)hello.size - 1, TEXT("\0")), "drop kill:changed_bytes");
}

FILTER_TEST(tls_1_2_goes_on_however_the_server_hello_comes)
{
	struct box *box = NAMED_BOX("kill");
	struct bytes answer = server_hello(), warning = TEXT("\x15\x03\x03\0\x02\x01\x70");
	struct conversation *talk = CONNECT(box);

	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(server_says(talk, join(warning, answer)), "pass");
	EXPECT(client_says(talk, KEY_EXCHANGE), "pass");

	talk = CONNECT(box);
	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(server_says(talk, join(warning, hello_retry_request())), "pass");
	EXPECT(client_says(talk, EVIL), "drop kill:bad_hello");

	for (int at = 1; at < SERVER_HELLO_PREFIX; at++) {
		int again = at % 2 ? at : 0;

		talk = CONNECT(box);
		EXPECT(client_says(talk, GOOD), "pass open");
		EXPECT(send_at(talk, IN, ACK, at, slice(answer, at, SIZE_MAX)), "drop");
		EXPECT(server_says(talk, slice(answer, 0, at)), "pass");
		EXPECT(send_at(talk, IN, ACK, again, slice(answer, again, SIZE_MAX)), "pass");
		EXPECT(client_says(talk, KEY_EXCHANGE), "pass");
	}
}

FILTER_TEST(flows_end_with_their_byte_counts)
{
	struct box *box = NAMED_BOX("kill");
	struct conversation *talk = CONNECT(box);

	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(server_says(talk, join(server_hello(), filler(2000))), "pass");
	EXPECT(send_next(talk, OUT, FIN, filler(300)), "pass");
	EXPECT(send_next(talk, IN, FIN, filler(7)), "pass");
	EXPECT(client_says(talk, NOTHING), "pass closed:rule");
	cr_expect_eq(box->last.event.flow.bytes_sent, GOOD.size + 300);
	cr_expect_eq(box->last.event.flow.bytes_received, server_hello().size + 2007);
	cr_expect_str_eq(box->last.text.name, "a.example");
	EXPECT(client_says(talk, NOTHING), "reject");
	EXPECT(send_next(talk, OUT, RST, NOTHING), "drop");

	/* Both close at once, with nothing said. */
	talk = CONNECT(box);
	EXPECT(box_filter(box, OUT, frame_build(talk, OUT, FIN | ACK, 0, NOTHING)), "pass");
	EXPECT(send_next(talk, IN, FIN, NOTHING), "pass");
	talk->sent[OUT]++;
	EXPECT(server_says(talk, NOTHING), "pass");
	EXPECT(client_says(talk, NOTHING), "pass closed:no_hello");

	talk = TCP_TO(box, SERVER6, 443);
	EXPECT(knock(talk), "pass");
	EXPECT(send_next(talk, IN, RST, NOTHING), "pass closed:no_hello");
	cr_expect_eq(box_count(box, OWN_FLOWS) + box_count(box, OWN_HELLO_CHUNKS), 0);
}

FILTER_TEST(a_name_of_any_length_is_reported_whole)
{
	struct box *box = NAMED_BOX("deny");
	char name[HELLO_NAME_MAX] = "";

	for (size_t length = 1; length < sizeof(name); length++) {
		name[length - 1] = 'x';
		EXPECT(client_says(CONNECT(box), client_hello(name)),
		       "reject deny:wrong_server_name");
		cr_assert_str_eq(box->last.text.name, name);
	}
}
