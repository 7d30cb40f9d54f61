# SPDX-License-Identifier: Apache-2.0
"""docs/install.md: each package, installed where there is no checkout, does the main job."""

import gzip
import hashlib
import json
import re
from pathlib import Path

import pytest

from background import finish, listed, sandbox, service
from packaged import (
    LEAK,
    check_main_job,
    make,
    next_release,
    private_host,
    sandboxes_that_lose_nothing,
    unpack_image,
)
from rig import BUILD, SOURCE
from rig.agent import KILLED

CONFIG = "/etc/corpoclaw/agent.yaml"
SBOM = "share/doc/corpoclaw/sbom.cdx.json"
CHAIN = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp"}]}
SYSTEM_CALLS = "/usr/include/x86_64-linux-gnu/asm/unistd_64.h"
OUR_FOLDERS = [f"{SOURCE}/", f"{BUILD}/", "corpoclaw-rig-", "_CPack_"]


@pytest.fixture
def host(agent):
    with private_host(agent) as host:
        assert host.sh(f"ls -A {SOURCE}") == ""
        yield host


def files_of(root):
    return [path for path in root.rglob("*") if path.is_file() and not path.is_symlink()]


def check_contents(root, prefix):
    """No file names this machine's folders, and the bill lists each program as it is."""
    programs = {}
    for path in files_of(root):
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        # The manual is copied as it is, and an example there may happen to name the checkout.
        for folder in [] if path.suffix == ".md" else OUR_FOLDERS:
            assert folder.encode() not in content, f"{path} names {folder}"
        assert not path.stat().st_mode & 0o6022, path
        if content.startswith(b"\x7fELF"):
            programs[f"/{path.relative_to(root)}"] = hashlib.sha256(content).hexdigest()

    bill = json.loads((prefix / SBOM).read_text())
    listed = {
        c["name"]: c["hashes"][0]["content"] for c in bill["components"] if c["type"] == "file"
    }
    assert listed == programs
    names = {component["bom-ref"]: component["name"] for component in bill["components"]}
    return {
        entry["ref"].rpartition("/")[2]: {names[other] for other in entry["dependsOn"]}
        for entry in reversed(bill["dependencies"])
        if entry["ref"] != "corpoclaw"
    }


def test_the_deb_has_all_that_is_installed_and_says_what_it_is_made_of(machine, deb):
    root, installed = machine.make_folder(), machine.make_folder()
    machine.run("dpkg-deb", "--extract", deb, root).check()
    machine.run("cmake", "--install", BUILD, "--prefix", installed).check()

    uses = check_contents(root, root / "usr")

    assert {"libbpf-dev", "libc6-dev", "libseccomp-dev"} <= uses["guest-sensor"]
    assert {"libbpf1", "libssl3"} <= uses["corpoclaw"]
    assert "libcurl4" in uses["corpoclaw-sink"] - uses["corpoclaw"]
    assert (root / "usr/share/doc/corpoclaw/licenses/libelf-dev.copyright").exists()
    depends = machine.run("dpkg-deb", "--field", deb, "Depends").stdout
    shared = {name for names in uses.values() for name in names if not name.endswith("-dev")}
    assert "node-llhttp" in uses["corpoclaw-broker"]  # as source, so it is no dependency
    assert shared - {"node-llhttp"} <= set(re.split(r"[\s,]", depends))
    assert "linux" not in depends

    packaged = {path.name.removesuffix(".gz") for path in files_of(root)} | {"LICENSE"}
    wanted = [p for p in files_of(installed) if "kernel/" not in str(p.relative_to(installed))]
    assert {path.name.removesuffix(".gz") for path in wanted} <= packaged
    built = [*files_of(BUILD / "bin"), *files_of(BUILD / "lib/corpoclaw")]
    assert {path.name for path in built} <= packaged


def test_the_deb_from_installation_to_purge(agent, machine, host, deb, internet):
    host.run("dpkg", "--install", deb).check()
    assert host.sh("dpkg --verify corpoclaw 2>/dev/null; getent group corpoclaw").startswith("corp")
    assert host.sh("systemctl --root=/ is-enabled corpoclaw") == "enabled\n"
    assert host.sh("systemctl --root=/ is-enabled corpoclaw-keys || true") == "disabled\n"
    host.sh("systemctl --root=/ enable corpoclaw-keys")
    assert "ExecStart=/usr/bin/corpoclaw " in host.sh("cat /usr/lib/systemd/system/corpoclaw.*")
    check_main_job(agent, internet)
    agent.cli("run", "--profile", "offline", "--runtime", "gvisor", "--", "true").check()

    host.sh(f"echo 'node: edited' >>{CONFIG}")
    with sandboxes_that_lose_nothing(agent, internet) as fetch:
        host.run("dpkg", "--unpack", next_release(machine, deb)).check()
        agent.run("", "true").check()  # the old agent, among the new files
        said = host.run("dpkg", "--configure", "corpoclaw").check().stdout
        assert "it is the old one until 'corpoclaw agent stop'" in said
        agent.cli("agent", "stop").check()
        fetch()
        agent.start()
        assert len(listed(agent)) == 2
    assert "node: edited" in host.path(CONFIG).read_text()

    chain = host.path("/etc/cni/net.d/10-pods.conflist")
    chain.parent.mkdir()
    chain.write_text(json.dumps(CHAIN))
    agent.cli("cni", "install", "--no-hook").check()
    assert "corpoclaw" in chain.read_text()
    kills = len(agent.events("kill"))
    with sandbox(agent, then=LEAK) as run:
        said = host.run("dpkg", "--remove", "corpoclaw").check().stdout
        assert json.loads(chain.read_text()) == CHAIN
        assert host.sh("find /opt/cni -name 'corpoclaw*'") == ""
        assert "1 running sandbox(es) go on" in said
        assert f"stay in {agent.state_dir}" in said
        assert not host.path("/usr/lib/corpoclaw").exists()
        assert finish(run)[0] == KILLED
    host.run("dpkg", "--purge", "corpoclaw").check()
    assert host.sh("find /etc -name '*corpoclaw*'") == ""

    host.run("dpkg", "--install", deb).check()
    agent.start()
    agent.cli("agent", "stop").check()
    assert len(agent.events("kill")) == kills + 1


def test_the_example_plugin_builds_against_the_deb(agent, host, deb):
    [commands] = re.findall(r"```sh\n(cc .*?)```", (SOURCE / "docs/plugins.md").read_text(), re.S)
    host.sh(f"dpkg-deb --fsys-tarfile {deb} | tar -xC / --keep-directory-symlink ./usr")

    host.sh("cp /usr/share/doc/corpoclaw/docs/example-plugin/* .\n" + commands.replace("sudo ", ""))

    assert agent.run("", "echo", "plain", options=["--runtime", "plain"]).stdout == "plain\n"


def test_the_rpm_from_installation_to_removal(agent, machine, host, internet):
    [package] = make(machine, "rpm").glob("*.rpm")
    rpm = ["rpm", "--dbpath", "/var/lib/rpm"]
    root = machine.make_folder()
    machine.sh(f"rpm2cpio {package} | busybox cpio -id", cwd=root)
    check_contents(root, root / "usr")
    requires = host.run(*rpm, "--query", "--requires", package).check().stdout
    assert "libbpf.so.1" in requires
    assert not re.search("CURL_OPENSSL|kernel", requires)

    # Its libraries are here, but in dpkg's database.
    host.run(*rpm, "--install", "--nodeps", package).check()
    check_main_job(agent, internet)
    with sandbox(agent, then="echo survived") as run:
        said = host.run(*rpm, "--reinstall", "--nodeps", package).check().stdout
        assert "it is the old one" in said and "go on" not in said
        assert finish(run)[:2] == (0, "survived\n")
    assert host.run(*rpm, "--query", "--configfiles", "corpoclaw").stdout == f"{CONFIG}\n"
    assert host.sh("systemctl --root=/ is-enabled corpoclaw") == "enabled\n"
    host.sh("systemctl --root=/ enable corpoclaw-keys")

    assert f"stay in {agent.state_dir}" in host.run(*rpm, "--erase", "corpoclaw").check().stdout
    assert host.sh("find /etc /usr/bin /usr/lib/corpo* -name '*corpoclaw*' || true") == ""
    assert not (agent.state_dir / "agent.sock").exists()


def test_the_image_runs_by_itself_and_copied_to_a_host(
    agent, machine, host, image_layout, internet
):
    about = json.loads(machine.sh(f"skopeo inspect --config oci:{image_layout}"))
    [program] = about["config"]["Entrypoint"]
    root = unpack_image(machine, image_layout)
    tree = (root / "opt/corpoclaw/current").resolve()
    uses = check_contents(root, tree)
    assert {"libcurl4", "libnghttp2-14"} <= uses["corpoclaw-sink"]
    assert machine.run("chroot", root, program, "--version").stdout.startswith("corpoclaw ")

    host.sh(f"cp -a {root}/opt/corpoclaw /opt")
    libraries = host.sh("cd /opt/corpoclaw/current; ldd bin/* lib/corpoclaw/*/*.so lib/*/*-sink")
    for path in re.findall(r"^\t(?:\S+\.so[.\d]* => )?(/\S+)", libraries, re.MULTILINE):
        assert path.startswith(f"/opt/corpoclaw/{tree.name}/lib/runtime/") or "ld-linux" in path
    host.use(program)
    check_main_job(agent, internet)


@pytest.mark.every_tier(soak=True)
def test_each_runtime_works_within_the_units_limits(agent, machine, runtime, internet):
    """The unit's capabilities and system calls, applied here without systemd."""
    path = SOURCE / "deploy/systemd/corpoclaw.service.in"
    capabilities = re.findall(r"CAP_(\w+)", path.read_text())
    [groups] = re.findall(r"^SystemCallFilter=~(.*)", path.read_text(), re.MULTILINE)
    calls = re.findall(
        r"^ +([a-z]\w+)$", machine.sh(f"systemd-analyze syscall-filter {groups}"), re.M
    )
    known = [call for call in calls if f"__NR_{call} " in Path(SYSTEM_CALLS).read_text()]
    dropped = ",".join(f"-{name.lower()}" for name in capabilities)
    wrapper = ["setpriv", "--no-new-privs", "--bounding-set", dropped, BUILD / "tests/without"]

    with service(agent, wrapper=[*wrapper, *known, "--"]):
        check_main_job(agent, internet)

    assert "reboot" in known and "-sys_module" in dropped


@pytest.mark.soak
def test_a_vm_boots_the_packaged_kernel(agent, machine, host, deb, internet):
    [kernel] = make(machine, "kernel").glob("*.deb")
    host.run("dpkg", "--install", deb, kernel).check()
    assert "vmlinuz" not in host.sh("ls /boot")

    check_main_job(agent, internet, ["--runtime", "qemu", "--accel", "tcg"])


@pytest.mark.soak
def test_a_clone_installs_and_can_then_be_removed(agent, machine, host, internet):
    clone, mirror = machine.make_folder() / "clone", machine.make_folder() / "corpoclaw.git"
    machine.run("git", "clone", "--bare", SOURCE, mirror).check()
    steps = f"""
        git clone file://{mirror} {clone}
        cd {clone}
        cmake -B build -G Ninja
        cmake --build build --parallel 2
        cmake --install build"""
    machine.run("sh", "-c", f"{host.enter} sh -ec '{steps}'", timeout=1800).check()
    machine.run("rm", "-rf", "--one-file-system", clone).check()

    host.use("/usr/local/bin/corpoclaw")
    check_main_job(agent, internet)
