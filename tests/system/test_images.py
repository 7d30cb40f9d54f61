# SPDX-License-Identifier: Apache-2.0
"""From a reference to a root folder."""

import json
import os
import random
import stat
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import oci
from oci import HERE, entry, hardlink, symlink, tar
from rig import BUILD

ALICE, BOB = 4001, 4002


class Bench:
    def __init__(self, machine):
        self.machine = machine
        self.folder = machine.make_folder()
        self.state = machine.make_folder()
        self.layout = oci.Layout(self.folder / "layout")

    def attempt(self, reference="./layout", user=ALICE):
        tool = BUILD / "tests/open_image"
        return self.machine.run(tool, self.state, user, reference, cwd=self.folder)

    def open(self, *args, **kwargs):
        return json.loads(self.attempt(*args, **kwargs).check().stdout)

    def contents(self, *args, **kwargs):
        return contents(self.open(*args, **kwargs)["root"])

    def refusal(self, *args, **kwargs):
        result = self.attempt(*args, **kwargs)
        assert result.status == 1
        assert not list(self.state.glob("images/*/*/draft*"))
        return result.stderr

    def build(self, *layers, **settings):
        self.layout.listed.clear()
        return self.layout.tag(self.layout.manifest(*layers, **settings))


def contents(root):
    def content(path):
        if path.is_symlink():
            return "-> " + os.readlink(path)
        return None if path.is_dir() else path.read_text()

    return {str(path.relative_to(root)): content(path) for path in Path(root).rglob("*")}


@pytest.fixture
def bench(machine):
    return Bench(machine)


@pytest.mark.parametrize("compression", oci.COMPRESS)
def test_layers_stack_in_order(bench, compression):
    digest = bench.build(
        tar(entry("./"), entry("a", "old"), entry("d/b", "kept"), entry("e/x"), entry("f")),
        tar(),
        b"",
        tar(entry("/a", "new"), entry("d/"), entry("e", "a file now"), entry("f/")),
        compression=compression,
        environment=["PATH=/opt/bin", "EMPTY=", "nonsense"],
    )
    image = bench.open()
    assert image["digest"] == digest
    assert image["environment"] == ["PATH=/opt/bin", "EMPTY="]
    expected = {"a": "new", "d": None, "d/b": "kept", "e": "a file now", "f": None}
    assert contents(image["root"]) == expected


def test_every_spelling_of_a_local_image(bench):
    digest = bench.build(tar(entry("a", "1")))
    archive = bench.layout.archive()
    for ending, compression in ((".tar", ""), (".tar.gz", "+gzip"), (".tar.zst", "+zstd")):
        (bench.folder / f"image{ending}").write_bytes(oci.COMPRESS[compression](archive))
    (bench.folder / "odd:name").write_bytes(archive)
    references = [
        *("oci:layout", "oci:layout:latest", f"{bench.layout.path}/", "./layout:latest"),
        *("image.tar", "image.tar.gz", "image.tar.zst:latest", "oci-archive:odd:name:latest"),
    ]
    for user, reference in enumerate(references, ALICE):  # each user unpacks afresh
        image = bench.open(reference, user)
        assert (image["digest"], contents(image["root"])) == (digest, {"a": "1"})
    assert "./layout" in bench.refusal("layout")


def saved(layers, stored):
    config = oci.config(layers)
    name = oci.digest(config)[7:] + ".json"
    files = ["1/layer.tar", "2/layer.tar", "3/layer.tar"]
    listing = [{"Config": name, "RepoTags": ["registry.example/library/app:1"], "Layers": files}]
    return tar(
        *map(entry, files, stored),
        symlink(files[2], "../" + files[0]),
        entry(name, config),
        entry("manifest.json", json.dumps(listing)),
    )


def test_docker_save_archive(bench):
    one, two = tar(entry("a", "1")), tar(entry("a", "2"), entry("b", "2"))
    (bench.folder / "bad.tar").write_bytes(saved([one, two, one], [one, tar(entry("evil"))]))
    assert "2/layer.tar does not match its digest" in bench.refusal("bad.tar")
    good = saved([one, two, one], [one, oci.COMPRESS["+gzip"](two)])
    (bench.folder / "good.tar").write_bytes(good)
    assert bench.contents("docker-archive:good.tar:app:1") == {"a": "1", "b": "2"}


def test_archives_that_skopeo_writes(bench):
    bench.build(tar(entry("a", "1")), tar(entry("b", "2")))
    for user, target in enumerate(("docker-archive:d.tar:app:1", "oci-archive:o.tar"), ALICE):
        bench.machine.run("skopeo", "copy", "oci:layout", target, cwd=bench.folder).check()
        assert bench.contents(target, user) == {"a": "1", "b": "2"}


def test_tags_and_platforms(bench):
    layout = bench.layout
    ours = layout.manifest(tar(entry("a", "ours")))
    theirs = layout.manifest(tar(entry("a", "theirs")), architecture="s390x")
    layout.tag(layout.index(s390x=theirs, **{HERE: ours}, unknown=theirs), "multi")
    assert bench.open()["digest"] == ours["digest"]
    layout.tag(layout.index(s390x=theirs), "foreign-index")
    layout.tag(theirs, "foreign")
    assert bench.contents("oci:layout:multi") == {"a": "ours"}
    assert "add :NAME for one of multi, foreign-index, foreign" in bench.refusal()
    assert "only multi, " in bench.refusal("oci:layout:nope")
    assert "only linux/s390x" in bench.refusal("oci:layout:foreign-index")
    assert "it is for linux/s390x" in bench.refusal("oci:layout:foreign")


@pytest.mark.parametrize("compression", ["", "+gzip"])
def test_each_blob_is_held_to_its_digest(bench, compression):
    layout = bench.layout
    layout.tag(layout.index(**{HERE: layout.manifest(tar(entry("a")), compression=compression)}))
    blobs = list(layout.file("sha256").iterdir())
    assert len(blobs) == 4
    for blob in blobs:
        good = blob.read_bytes()
        for bad in (good[:20] + bytes([good[20] ^ 1]) + good[21:], good[:-1], good + b"\0"):
            blob.write_bytes(bad)
            assert f"{blob.name} does not match its digest" in bench.refusal()
        blob.write_bytes(good)
    assert bench.contents() == {"a": ""}


def test_whiteouts_hide_lower_layers_alone_in_any_order(bench):
    lower = [entry(name, "low") for name in ("gone", "tree/x", "o/x", "o/sub/x", "re", "stays")]
    upper = [
        *map(entry, (".wh.gone", ".wh.tree", "o/.wh..wh..opq", ".wh.re", "none/.wh.x")),
        *(entry(name, "up") for name in ("o/y", "o/sub/y", "re")),
    ]
    expected = {"stays": "low", "o": None, "o/sub": None, "o/y": "up", "o/sub/y": "up", "re": "up"}
    for seed in range(12):
        random.Random(seed).shuffle(upper)
        bench.build(tar(*lower), tar(*upper))
        assert bench.contents() == expected, seed


def test_links(bench):
    bench.build(
        tar(entry("usr/lib/a", "1"), hardlink("b", "./usr/lib/a"), symlink("lib", "/usr/lib")),
        tar(entry("lib/c", "2"), hardlink("d", "b"), entry("usr/lib/a", "3")),
    )
    root = Path(bench.open()["root"])
    assert (root / "b").samefile(root / "d")
    found = contents(root)
    assert [found[name] for name in ("b", "usr/lib/a", "usr/lib/c")] == ["1", "3", "2"]
    assert found["lib"] == "-> /usr/lib"


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_names_keep_their_bytes(bench, form):
    names = ["caf\u00e9", "cafe\u0301", "raw\udcff", "new\nline", "long" * 60, "..dots"]
    links = [symlink(f"{name}.link", name) for name in names]
    bench.build(tar(*(entry(name, "x") for name in names), *links, form=form))
    assert bench.contents() == dict.fromkeys(names, "x") | {
        f"{name}.link": f"-> {name}" for name in names
    }


def test_sparse_files(bench):
    script = "printf a >f; truncate -s 1M f; printf b >>f; truncate -s 2M f; tar -cSf layer f"
    bench.machine.sh(script, cwd=bench.folder)
    bench.build((bench.folder / "layer").read_bytes())
    assert bench.contents() == {"f": (bench.folder / "f").read_text()}


def test_files_are_readable_and_carry_no_privilege(bench):
    bench.build(
        tar(
            entry("private/", mode=0o700, uid=12345),
            entry("private/key", mode=0o000, mtime=1234567),
            entry("su", mode=0o6700),
            entry("open", mode=0o666),
            entry("disk", type=tarfile.BLKTYPE, devmajor=8),
            entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
            entry("fifo", type=tarfile.FIFOTYPE),
        )
    )
    root = Path(bench.open()["root"])
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))}
    assert modes == {"root": 0o755, "private": 0o755, "key": 0o644, "su": 0o755, "open": 0o644}
    assert (root / "private/key").stat().st_mtime == 1234567


def test_nothing_outside_the_root_is_touched(bench):
    outside = bench.machine.make_folder()
    outside.chmod(0o777)
    (outside / "victim").write_text("untouched")
    (outside / "victim").chmod(0o666)
    climb = "../" * 12 + str(outside)
    refused = [
        [entry(f"{climb}/victim", "x")],
        [entry("a/.wh...")],
        [hardlink("h", f"{climb}/victim")],
        [hardlink("h", outside / "victim")],
        [symlink("s", outside), entry("s/victim", "x")],
        [symlink("s", climb), entry("s/.wh..wh..opq")],
        [symlink("s", "s"), entry("s/victim", "x")],
    ]
    for entries in refused:
        bench.build(tar(*entries))
        assert "layer 1: " in bench.refusal()

    inside = str(outside)[1:]
    bench.build(
        tar(entry(f"{outside}/victim", "x"), symlink("s", climb), symlink("v", outside / "victim")),
        tar(entry("s/new", "x"), entry("s/.wh.victim"), entry("v", "x")),
    )
    found = bench.contents()
    assert (found[f"{inside}/new"], found["v"], f"{inside}/victim" in found) == ("x", "x", False)
    assert contents(outside) == {"victim": "untouched"}


def test_limits_and_nonsense(bench):
    bench.build(entry("huge", size=129 << 30)[0].tobuf())
    assert "more than 128 GiB" in bench.refusal()
    bench.build(*[b""] * 501, compression="")
    assert "more than 500 layers" in bench.refusal()
    bench.build(tar(entry("d/" * 257 + "f")))
    assert "too long" in bench.refusal()
    bench.build(b"not a tar archive" * 100)
    assert "layer 1: cannot read it as a tar archive" in bench.refusal()
    bench.build(tar(entry("a", "x" * 5000))[:3000])
    assert "layer 1: a: Truncated" in bench.refusal()

    index = bench.layout.path / "index.json"
    for text, words in (
        ('{"manifests": [{"digest": "sha256:../../../x"}]}', "not a SHA-256 digest"),
        ('{\n"manifests": [,]}', "index.json:2:15: "),
        ("[]", "lists no image"),
        (" " * (4 << 20) + "{}", "larger than 4 MiB"),
    ):
        index.write_text(text)
        assert words in bench.refusal()
    (bench.folder / "text.tar").write_text("hello")
    os.mkfifo(bench.folder / "fifo.tar")
    for reference, words in (
        ("text.tar", "not a tar archive"),
        ("fifo.tar", "neither a folder nor an ordinary file"),
        ("/proc/self/environ", "neither a folder nor an ordinary file"),
        ("missing.tar", "No such file"),
        (".", "neither index.json nor manifest.json"),
        ("https://registry.example/app", "not a URL"),
        ("--help", "REPOSITORY"),
        ("app@sha256:12", "64 lower-case hex digits"),
    ):
        assert words in bench.refusal(reference)


def test_mangled_layers_are_unpacked_or_refused_with_a_cause(bench):
    good = tar(entry("d/" + "n" * 120, "x"), symlink("s", "d"), hardlink("h", "s"), entry(".wh.s"))
    for seed in range(30):
        dice, layer = random.Random(seed), bytearray(good)
        for _ in range(3):
            layer[dice.randrange(4096)] = dice.randrange(256)
        bench.build(bytes(layer), compression="")
        result = bench.attempt()
        assert result.status == 0 or "layer 1: " in result.stderr, seed


def test_the_cache_gives_nobody_what_they_cannot_read(bench):
    layer = tar(entry("secret", "1"))
    bench.build(layer, compression="")
    blob = bench.layout.file(oci.digest(layer))
    os.chown(blob, ALICE, ALICE)
    blob.chmod(0o600)
    root = bench.open(user=ALICE)["root"]
    assert "Permission denied" in bench.refusal(user=BOB)
    as_bob = ("setpriv", f"--reuid={BOB}", f"--regid={BOB}", "--clear-groups")
    assert "Permission denied" in bench.machine.run(*as_bob, "cat", f"{root}/secret").stderr
    blob.unlink()
    assert bench.open(user=ALICE)["root"] == root


def test_many_at_once_share_one_whole_copy(bench):
    bench.build(tar(*(entry(f"d{n % 9}/f{n}", "x") for n in range(500))))
    abandoned = bench.state / f"images/v1/{ALICE}/draft.killed/root"
    abandoned.mkdir(parents=True)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: bench.contents(), range(6)))
    assert [len(each) for each in found] == [509] * 6
    assert len(list(bench.state.glob("images/*/*/*/root"))) == 1


@pytest.fixture
def registry(bench, machine):
    server = oci.Registry(bench.layout)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    settings = bench.folder / "registries.conf"
    settings.write_text(f'[[registry]]\nlocation = "{server.host}"\ninsecure = true\n')
    machine.run("mount", "--bind", settings, "/etc/containers/registries.conf").check()
    yield server
    server.shutdown()
    server.server_close()
    machine.run("umount", "/etc/containers/registries.conf").check()


@pytest.mark.parametrize("user", [0, ALICE])
def test_registry(bench, registry, user):
    layout, name = bench.layout, f"{registry.host}/team/app"
    ours = layout.manifest(tar(entry("a", "1")), environment=["A=1"])
    theirs = layout.manifest(tar(entry("a", "theirs")), architecture="s390x")
    pinned = layout.tag(layout.index(s390x=theirs, **{HERE: ours}))
    image = bench.open(name, user)
    assert (image["digest"], image["environment"]) == (ours["digest"], ["A=1"])
    assert contents(image["root"]) == {"a": "1"}

    registry.requests.clear()
    assert bench.open(f"{name}@{pinned}", user) == image
    assert not registry.requests
    assert bench.open(f"docker://{name}:latest", user) == image
    assert not any("/blobs/" in request for request in registry.requests)

    bench.build(tar(entry("a", "2")))
    assert bench.contents(name, user) == {"a": "2"}
    assert "skopeo: " in bench.refusal(f"{name}:absent", user)


def test_registry_without_skopeo(bench, machine):
    hide = 'for d in /usr/local/bin /usr/bin; do mount --bind "$1" $d; done; shift; exec "$@"'
    tool = (BUILD / "tests/open_image", bench.state, ALICE, "127.0.0.1:1/app")
    result = machine.run("unshare", "-m", "sh", "-ec", hide, "sh", bench.folder, *tool)
    assert "needs skopeo" in result.stderr
