# SPDX-License-Identifier: Apache-2.0
"""Key release over real AF_VSOCK. One kernel plays both sides, through its loopback transport."""

import pytest

from rig import SOAK
from rig.evidence import MEASUREMENT, Vendor
from rig.guest import kernel
from rig.key_broker import CLIENT, KeyBroker
from rig.machine import wait_for

pytestmark = pytest.mark.parametrize("machine", kernel.SERIES[-1:], indirect=True)

if SOAK:

    def test_a_key_goes_over_vsock(agent, machine, tmp_path):
        vendor, attester, said = Vendor(), agent.folder / "attester", agent.folder / "said"
        vendor.save(tmp_path)
        for saved in tmp_path.iterdir():
            machine.write(agent.folder / saved.name, saved.read_bytes())
        make = f"{machine.python_path}/rig/evidence.py {agent.folder} snp {MEASUREMENT.hex()}"
        machine.write(attester, f'#!/bin/sh\nexec python3 -P {make} "$1"\n')
        resources = {"a/b/c": (b"over vsock", vendor.reference("snp", measurement=MEASUREMENT))}
        keys = KeyBroker(agent, resources, listen="vsock:7444", limits={"challenge": "10m"})
        serve = f"corpoclaw keys serve --state-dir {agent.state_dir} --config {keys.config}"
        machine.sh(f"modprobe vsock_loopback; chmod +x {attester}; touch {said}")
        client = machine.corpoclaw.parents[1] / "lib/corpoclaw" / CLIENT.name
        get = client, "get", "--url", keys.url, "--ca", keys.ca, "--via", "vsock:1:7444", "a/b/c"

        pid = int(machine.sh(f"setsid {serve} </dev/null >{said} 2>&1 & echo $!"))
        try:
            wait_for(lambda: "serving keys" in machine.read(said), "the key broker", 180, 0.5)
            got = machine.run(*get, "--attester", attester, "--platform", "snp")
            assert got.check().stdout == "over vsock"
            # This guest is a plain one, and has no evidence of its own.
            plain = machine.run(*get)
            assert (plain.status, plain.stdout) == (1, "") and "tsm/report" in plain.stderr
        finally:
            machine.signal(pid, 15)
        assert [event["reason"] for event in agent.events("attestation")] == ["attested"]
