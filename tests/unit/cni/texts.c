/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <fcntl.h>

#include "agent/cni/pod_cgroup.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "tests/fuzz/cni_invariants.h"
#include "tests/unit/scratch.h"

#define CRI "plugins.\"io.containerd.grpc.v1.cri\".containerd"
#define OURS "{\"type\":\"corpoclaw-cni\"}"

static const char *const samples[] = {
	"{\"cniVersion\":\"1.0.0\",\"name\":\"n\",\"runtimeConfig\":{\"" CNI_ANNOTATIONS
	"\":{\"a\":\"b\\u0000c\"}},\"prevResult\": {\"ips\":[{\"address\":\"10.0.0.2/24\"}],"
	"\"n\":18446744073709551615, \"\\u00e9\":[1.50]} }",
	BYTE_ORDER_MARK "{\r\n \"cniVersion\": \"0.3.1\",\r\n \"plugins\": [\r\n  {\"type\": "
			"\"ptp\"} \r\n ]\r\n}\r\n",
	"{\"plugins\":[" OURS " , {\"type\":\"ptp\"}," OURS
	",{\"type\":\"x]\"}],\"cniVersion\":\"1.1.0\"}",
	"{ \"name\": \"n\", \"type\": \"bridge\", \"cniVersion\": \"0.4.0\" }\n",
	"{\"hooks\":{\"createRuntime\":[{\"path\":\"/"
	"a\"}],\"createContainer\":null},\"hard\":18446744073709551615}",
	"{\"id\":\"c\",\"pid\":7,\"bundle\":\"/"
	"b\",\"annotations\":{\"io.kubernetes.cri.sandbox-id\":\"a.b\"}}",
	"version = 2 # two\nx = [ 1, [2], {a = 'b'}, # c\n ]\n[" CRI
	".runtimes.'a.b']\n t = \"\"\"\n[x]\"\"\"\"\n"
	"[" CRI ".runtimes.runc.options]\n  SystemdCgroup = true",
	BYTE_ORDER_MARK "version = 3\r\n\r\n  "
			"[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.k] # c\r\n",
	"",
};

static struct buffer text_of(const char *text)
{
	struct buffer out = {};

	buffer_append(&out, text, strlen(text));
	return out;
}

Test(cni, texts_hold_up_under_random_edits)
{
	static const char alphabet[] = "{}[]\",:.=#'\\ \r\n\tan0-";
	unsigned int seed = 6;

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		for (int round = 0; round < 100; round++) {
			_cleanup_buffer_ struct buffer text = text_of(samples[i]);

			for (int edit = 0; edit < MIN(round, 1 + round % 2); edit++) {
				size_t at = rand_r(&seed) % (text.size + 1),
				       cut = rand_r(&seed) % 3;
				char letter[2] = { alphabet[rand_r(&seed) % sizeof(alphabet)] };

				text_splice(&text, at, MIN(at + cut, text.size), letter);
			}
			cr_assert(cni_holds_up(&text), "%s", text.data);
		}
}

Test(cni, a_nul_hides_no_part_of_an_annotation)
{
	const struct cni_environment environment = { "ADD", "c", "/n", "eth0",
		                                     "X=1;K8S_POD_NAMESPACE=ns;K8S_POD_NAME=p" };
	_cleanup_buffer_ struct buffer text = text_of(samples[0]);
	_cleanup_(cni_call_free) struct cni_call call = {};

	cr_assert_eq(cni_call_parse(&environment, &text, &call, NULL), CNI_FINE);
	cr_assert_str_eq(call.pod->annotations[0]->value, "b?c");
	cr_assert_str_eq(call.pod->name, "p");
	cr_assert_str_eq(call.pod->pod_namespace, "ns");
}

Test(cni, toml_errors_have_their_place)
{
	static const char *const cases[][2] = {
		{ "a = 1\nb = \"x\n", "c:2:5: this string has no end" },
		{ "a = /etc\n", "c:1:5: expected a value; text needs quotes" },
		{ "[a\n", "c:1:3: expected ']'" },
		{ "a = [[[[[[[[[[[[[[[[[[", "nested too deeply" },
		{ "a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a = 1", "too many parts" },
		{ "[plugins.cri]\n", "c:1:1: 'version' is not 2, 3 or 4" },
		{ "version = 2\n[" CRI "]\nruntimes.runc = {runtime_type = 'x'}\n",
		  "c:3:1: a runtime is set with dots or braces" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(containerd_free) struct containerd containerd = {};
		_cleanup_buffer_ struct buffer text = text_of(cases[i][0]);
		struct error err = {};

		cr_assert(containerd_add_file(&containerd, "c", &text, &err) < 0 ||
		          containerd_version(&containerd, &err) < 0 ||
		          containerd_set_base_spec(&containerd, "runc", "/b", &err) < 0);
		cr_assert(strstr(err.message, cases[i][1]), "%s", err.message);
	}
}

Test(cni, an_import_replaces_the_settings_before_release_2_and_joins_them_after)
{
	for (int merges = 0; merges < 2; merges++) {
		_cleanup_(containerd_free) struct containerd containerd = { .merges = merges };
		_cleanup_(strings_free) struct strings names = {};
		struct buffer first = text_of("version = 2\n[" CRI ".runtimes.a]\n[" CRI
		                              ".runtimes.b]\nbase_runtime_spec = '/own'\n");
		struct buffer second = text_of("[" CRI ".runtimes.b]\n");

		cr_assert_eq(containerd_add_file(&containerd, "1", &first, NULL), 0);
		cr_assert_eq(containerd_add_file(&containerd, "2", &second, NULL), 0);
		containerd_list_runtimes(&containerd, &names);
		cr_assert_eq(names.count, merges ? 3 : 2);
		cr_assert_str_eq(containerd_runtime(&containerd, "b", "base_runtime_spec"),
		                 merges ? "/own" : "");
	}
}

Test(cni, a_table_that_the_operator_has_taken_over_stays)
{
	_cleanup_(containerd_free) struct containerd containerd = {};
	struct buffer text = text_of("version = 2 # added by corpoclaw\n[" CRI
	                             ".runtimes.runc] # added by corpoclaw\n"
	                             "runtime_type = 't' # added by corpoclaw\n"
	                             "base_runtime_spec = '/b' # added by corpoclaw\n"
	                             "snapshotter = 's'\n");

	cr_assert_eq(containerd_add_file(&containerd, "c", &text, NULL), 0);
	cr_assert_eq(containerd_unset_base_specs(&containerd, NULL), 0);
	cr_assert_eq(containerd_version(&containerd, NULL), 2);
	cr_assert_str_eq(containerd_runtime(&containerd, "runc", "snapshotter"), "s");
	cr_assert_str_eq(containerd_runtime(&containerd, "runc", "runtime_type"), "t");
	cr_assert_str_eq(containerd_runtime(&containerd, "runc", "base_runtime_spec"), "");
}

#define SLICES "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod2_b.slice"

Test(cni, a_pods_cgroup_is_found_under_either_driver, .init = scratch_enter, .fini = scratch_remove)
{
	static const char *const made[] = { "/kubepods/besteffort/pod1-a/c/kubepods/pod9", SLICES,
		                            "/kubelet/kubepods/pod3" };
	static const char *const cases[][3] = {
		{ NULL, "1-a", "/kubepods/besteffort/pod1-a" },
		{ NULL, "2-b", SLICES },
		{ NULL, "3", "/kubelet/kubepods/pod3" },
		{ NULL, "9", "" }, /* a workload's own */
		{ NULL, "*", "" },
		{ "kubepods-burstable-pod2_b.slice", "", SLICES },
		{ SLICES, "", SLICES },
		{ "/kubepods/..", "3", "" },
		{ "/none", "3", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(made); i++) {
		_cleanup_free_ char *path = xasprintf("%s%s", scratch, made[i]);

		cr_assert_eq(file_make_dirs(AT_FDCWD, path, 0700), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *found = pod_cgroup_find(scratch, cases[i][0], cases[i][1]);

		cr_expect_str_eq(found, cases[i][2], "case %zu: %s", i, found);
	}
}
