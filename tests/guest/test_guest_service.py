# SPDX-License-Identifier: Apache-2.0
"""The .deb and its unit, in a guest whose first process is systemd."""

import shutil
from pathlib import Path

import pytest

from background import finish, listed, sandbox
from packaged import check_main_job, make, next_release, sandboxes_that_lose_nothing
from rig import SYSTEM_PATH
from rig.agent import KILLED, Agent
from rig.guest import disk
from rig.guest.qemu import Guest
from rig.internet import RESOLVER
from rig.internet.client import Internet
from rig.machine import LocalMachine

PROGRAMS = """
    diff dpkg dpkg-deb dpkg-query dpkg-split getent groupadd journalctl ldconfig start-stop-daemon
    systemctl systemd-analyze tar
"""
SYSTEMD = ["systemd", "systemd-journald"]
UNITS = """
    basic.target multi-user.target network-online.target sockets.target sysinit.target
    systemd-journald.service systemd-journald.socket systemd-journald-dev-log.socket
"""
# The tests' channel is a service. The modules are those that a host's own boot would load.
CHANNEL = """\
[Unit]
Wants=systemd-journald.service
[Service]
ExecStart=/bin/sh -ec 'chmod 1777 /tmp /var/tmp; modprobe -a virtio_pci virtio_console loop; \
exec python3 -I -S /usr/local/lib/python/rig/guest/server.py'
StandardError=tty
TasksMax=infinity
"""


class SystemdHost(Guest):
    corpoclaw = Path("/usr/bin/corpoclaw")

    def furnish(self, root):
        for name in PROGRAMS.split():
            (root / "usr/bin" / name).unlink(missing_ok=True)  # busybox's
            disk.copy(Path(shutil.which(name, path=SYSTEM_PATH)), root)
        for name in [*SYSTEMD, *(f"system/{unit}" for unit in UNITS.split())]:
            disk.copy(Path("/usr/lib/systemd", name), root)
        for path in "/usr/share/dpkg", "/var/lib/dpkg/status":
            disk.copy(Path(path), root)
        # Only the package may bring the program. Its libraries are here already.
        for folder in "bin", "lib/corpoclaw", "share":
            shutil.rmtree(root / "usr/local" / folder)
        disk.add_libraries(root)
        wants = root / "etc/systemd/system/multi-user.target.wants"
        for folder in wants, root / "var/lib/dpkg/info", root / "var/lib/dpkg/updates":
            folder.mkdir(parents=True)
        (wants.parent / "channel.service").write_text(CHANNEL)
        (wants / "channel.service").symlink_to("../channel.service")
        (root / "etc/machine-id").write_text("1" * 32 + "\n")
        (root / "etc/resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        (root / "init").write_text(
            "#!/bin/sh\nexec /lib/systemd/systemd --unit=multi-user.target\n"
        )


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    here = LocalMachine(tmp_path_factory.mktemp("packages"))
    [deb] = make(here, "deb").glob("*.deb")
    with SystemdHost("6.12", [deb, next_release(here, deb)]) as guest:
        yield guest


@pytest.fixture(scope="module", autouse=True)
def world(machine):
    return Internet(machine)


@pytest.fixture
def agent(machine):
    return Agent(machine, state_dir=Path("/var/lib/corpoclaw"))


@pytest.mark.soak
def test_the_service_from_installation_to_removal(agent, machine, internet):
    def service(name):
        return machine.sh(f"systemctl show --value --property {name} corpoclaw").strip()

    assert machine.sh("cat /proc/1/comm") == "systemd\n"
    machine.sh("dpkg --install corpoclaw_*.deb")
    assert (service("ActiveState"), service("UnitFileState")) == ("active", "enabled")
    status = machine.read(Path("/proc", service("MainPID"), "status"))
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    machine.sh("systemd-analyze security --threshold 77 corpoclaw")

    check_main_job(agent, internet)
    assert agent.run("", "busybox", "insmod", disk.HARMLESS_MODULE).status == KILLED
    assert agent.run("files: {deny: [/etc/hosts]}", "cat", "/etc/hosts").status == KILLED
    held_by = {entry["mechanism"] for entry in agent.events("start")[-1]["mechanisms"]}
    assert "apparmor" in held_by
    as_user = "setpriv --reuid 1000 --regid 1000 {} corpoclaw ps"
    assert machine.run("sh", "-c", as_user.format("--clear-groups")).status == 2
    machine.sh(as_user.format("--groups corpoclaw"))

    limits = "limits: {cpus: 1, memory: 256MiB}"
    with sandbox(agent, limits, then="echo survived") as run:
        [box] = listed(agent)
        read_limits = f"cd /sys/fs/cgroup/corpoclaw-*/{box['sandbox']}; cat cpu.max memory.max"
        before = machine.sh(read_limits)
        machine.sh("systemctl daemon-reload; systemctl reload corpoclaw; systemctl stop corpoclaw")
        machine.sh("systemctl daemon-reload; systemctl start corpoclaw")
        assert machine.sh(read_limits) == before and "max" not in before
        assert finish(run)[:2] == (0, "survived\n")

    with sandboxes_that_lose_nothing(agent, internet) as fetch:
        before = service("MainPID")
        machine.sh("dpkg --unpack next.deb")
        fetch()
        machine.sh("dpkg --configure corpoclaw")
        assert service("MainPID") not in (before, "0")
        assert len(listed(agent)) == 2

    with sandbox(agent, then="echo survived") as run:
        assert "1 running sandbox(es) go on" in machine.sh("dpkg --remove corpoclaw")
        assert service("ActiveState") == "inactive"
        assert finish(run)[:2] == (0, "survived\n")
    machine.sh("dpkg --install next.deb")
    assert service("ActiveState") == "active"
    agent.cli("log", "verify").check()
