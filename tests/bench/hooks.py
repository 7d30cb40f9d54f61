# SPDX-License-Identifier: Apache-2.0
"""What the hooks add to `open` and `exec`, and what an event costs, in a guest's instructions."""

import json
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from bench import watchers
from bench.counted import CALLS, DENIED, DENIED_PROGRAM, PROJECT, READ_ONLY, CountedGuest, Samples
from bench.trial import Bench, Row
from rig import SYSTEM_PATH, bare_pod
from rig.agent import Agent
from rig.guest.disk import PROGRAMS

ROUNDS = 5  # counts vary only when a kernel thread has a chore
LOOPS = ("open", "exec")
INSIDE, OUTSIDE, AHEAD = 1.05, 1.01, 1
EVENTS, EVENTS_CONTROL = 10, 0.9
SLOWING = 2.5  # times a target's margin
USUAL = "not slowed"  # what a control stands beside
OPENS_IN = {"open": 1, "exec": 3, "refused": 1}  # exec: the program, the linker and libc

POLICY = f"""
workspace: {{mode: live}}
files: {{deny: [{", ".join(map(str, DENIED))}], read_only: [{READ_ONLY}], on_violation: deny}}
exec: {{allow: [{CALLS.parent}], deny: [{DENIED_PROGRAM}], on_violation: deny}}
"""

Measurer = Callable[[str], Samples]


def rates(samples: Samples) -> list[float]:
    return [1e9 / instructions for instructions in samples["refused"]]


class Study:
    """Its steps leave traces in the guest, so they come in one order."""

    def __init__(self, bench: Bench, guest: CountedGuest) -> None:
        self.bench, self.guest = bench, guest
        self.agent = Agent(guest)
        self.agent.workspace = PROJECT

    def in_sandbox(self, *loops: str) -> Samples:
        return self.guest.measure(lambda command: self.agent.run(POLICY, *command), *loops)

    def outside(self, *loops: str) -> Samples:
        return self.guest.measure(self.guest.on_host, *loops)

    def in_runc(self, *loops: str) -> Samples:
        return self.guest.measure(self.guest.in_runc, *loops)

    def add(
        self, title: str, ours: Samples, beside: str, bare: Samples, at_most: float | None = None
    ) -> None:
        control = beside == USUAL
        for loop in LOOPS:
            name, pair = f"{loop} {title}", (ours[loop], bare[loop])
            self.bench.rows.append(Row(name, "instructions", *pair, None, at_most, beside, control))

    def add_events(self, title: str, ours: Samples, beside: str, bare: Samples, aim: float) -> None:
        unit, control = "in 10^9 instructions", beside == USUAL
        self.bench.rows.append(
            Row(title, unit, rates(ours), rates(bare), aim, None, beside, control)
        )

    def slowed(self, place: Measurer, usual: Samples, margin: float, *loops: str) -> Samples:
        samples: Samples = {}
        for loop in loops:
            delay = statistics.median(usual[loop]) * margin * SLOWING / OPENS_IN[loop]
            with self.guest.further_hook(delay):
                samples |= place(loop)
        return samples

    def add_control(self, title: str, place: Measurer, usual: Samples, target: float) -> None:
        slowed = self.slowed(place, usual, target - 1, *LOOPS)
        self.add(f"{title}, slowed", slowed, USUAL, usual, target)

    def prove(self, log: str, kind: str, found: int, made: int) -> None:
        if found != made:
            raise RuntimeError(f"{log} has {found} of {made} {kind}")
        self.bench.remark(log, f"has all {made} {kind}")

    def count_logged(self, kind: str) -> int:
        count = f'"$0" events --json --type {kind} | grep -c {CALLS.name}'
        found = self.guest.run("sh", "-c", count, self.guest.corpoclaw, env=self.agent.env)
        return int(found.stdout)

    def start_agent(self) -> None:
        base_spec, cri = self.agent.folder / "base.json", self.agent.folder / "cri.sock"
        policy = self.agent.policy_file("files: {deny: [/w/secret]}")
        rules = [{"namespaces": ["agents"], "tenant": "a", "policy": str(policy)}]
        pods = json.dumps({"cri": str(cri), "rules": rules})
        self.agent.configure(f"spare_slots: 0\npods: {pods}")
        self.guest.write(base_spec, json.dumps({"hooks": bare_pod.hooks(self.agent)}))
        self.guest.call(bare_pod.serve_cri, cri, base_spec)
        self.agent.start()

    @contextmanager
    def idle_sandbox(self) -> Iterator[None]:
        argv = self.agent.run_argv(POLICY, "sh", "-c", "echo up; read end")
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": self.agent.env}
        with self.guest.call(subprocess.Popen, argv, cwd=PROJECT, **options) as run:
            if run.stdout.readline() != b"up\n":
                raise RuntimeError("the idle sandbox did not start")
            yield

    def measure_inside(self) -> Samples:
        guest, ours = self.guest, self.in_sandbox(*LOOPS, "refused")
        refusals = guest.calls_made("refused")
        self.prove("our log", "refusals", self.count_logged("file"), refusals)
        self.prove("our log", "execs", self.count_logged("exec"), guest.calls_made("exec") + 1)
        self.in_sandbox("flood")
        kept = self.count_logged("file") - refusals
        self.bench.remark("our log", f"has {kept} of {refusals} refusals made without a pause")
        self.add_control("inside", self.in_sandbox, ours, INSIDE)
        slowed = self.slowed(self.in_sandbox, ours, 1 - EVENTS_CONTROL, "refused")
        self.add_events("events, slowed", slowed, USUAL, ours, EVENTS_CONTROL)
        return ours

    def measure_outside(self, bare: Samples) -> None:
        with self.idle_sandbox():
            ours = self.outside(*LOOPS)
            self.add("outside", ours, "no agent", bare, at_most=OUTSIDE)
            self.add_control("outside", self.outside, ours, OUTSIDE)
            with closing(bare_pod.BarePod(self.agent, "agents").start()) as pod:
                self.guest.run(*pod.container("true")).check()
                self.add("outside, pods", self.outside(*LOOPS), "no agent", bare, at_most=OUTSIDE)

    def detach_hooks(self) -> None:
        """Later sandboxes keep their namespaces, mounts, seccomp, Landlock and AppArmor."""
        self.guest.sh(f"cd {self.agent.state_dir}/bpf/*/; rm guard_* record_* latch_* notice_*")

    def add_peer(self, name: str, ours: Samples, *more_loops: str) -> Samples:
        self.add("inside", ours, f"{name}, same sandbox", self.in_sandbox(*LOOPS), at_most=AHEAD)
        theirs = self.in_runc(*LOOPS, *more_loops)
        self.add("inside", ours, f"{name}, bare runc", theirs, at_most=AHEAD)
        return theirs

    def measure_tetragon(self, ours: Samples) -> None:
        with watchers.tetragon(self.guest):
            self.add_peer("Tetragon", ours)
            execs = 2 * (self.guest.calls_made("exec") + 1)
            self.prove("Tetragon's log", "execs", watchers.count_traced(self.guest), execs)

    def measure_auditd(self, ours: Samples) -> None:
        guest = self.guest
        with watchers.auditd(guest):
            theirs = self.add_peer("auditd", ours, "refused")
        for key, kind, made in (
            ("exec", "execs", 2 * (guest.calls_made("exec") + 1)),
            ("denied", "refusals", guest.calls_made("refused")),
        ):
            self.prove("auditd's log", kind, watchers.count_audited(guest, key), made)
        self.add_events("events", ours, "auditd", theirs, EVENTS)


def measure(bench: Bench) -> None:
    needed = ("qemu-system-x86_64", *PROGRAMS.split())
    if not all(shutil.which(program, path=SYSTEM_PATH) for program in needed):
        bench.remark("hooks", "not measured: its guest needs `scripts/setup test`")
        return
    peers = watchers.find_files()
    with CountedGuest(min(bench.options.rounds, ROUNDS), bench.options.scale, peers) as guest:
        study = Study(bench, guest)
        host, runc = study.outside(*LOOPS), study.in_runc(*LOOPS)
        with guest.further_hook(0):
            study.add("with only an empty hook", study.outside(*LOOPS), "no agent", host)
        study.start_agent()
        ours = study.measure_inside()
        study.measure_outside(host)
        study.detach_hooks()
        study.add("inside", ours, "bare runc", runc, at_most=INSIDE)
        study.add(
            "inside", ours, "same sandbox, no hooks", study.in_sandbox(*LOOPS), at_most=INSIDE
        )
        for peer, step in (
            (watchers.TETRAGON, study.measure_tetragon),
            (watchers.AUDITD, study.measure_auditd),
        ):
            if peer in peers:
                step(ours)
            else:
                bench.remark(peer.name, f"not measured: {watchers.ADVICE[peer]}")
