# SPDX-License-Identifier: Apache-2.0
"""Key release over real AF_VSOCK. One kernel plays both sides, through its loopback transport."""

import pytest

from rig.evidence import MEASUREMENT, Vendor
from rig.guest import kernel
from rig.key_broker import CLIENT, KeyBroker
from rig.machine import wait_for

pytestmark = pytest.mark.parametrize("machine", kernel.SERIES[-1:], indirect=True)


@pytest.mark.soak
def test_a_key_goes_over_vsock(agent, machine):
    vendor, folder = Vendor(), agent.folder
    resources = {"a/b/c": (b"over vsock", vendor.reference("snp", measurement=MEASUREMENT))}
    keys = KeyBroker(agent, resources, listen="vsock:7444", limits={"challenge": "10m"})
    serve = f"corpoclaw keys serve --state-dir {agent.state_dir} --config {keys.config}"
    client = machine.corpoclaw.parents[1] / "lib/corpoclaw" / CLIENT.name
    get = f"{client} get --url {keys.url} --ca {keys.ca} --via vsock:1:7444 a/b/c"
    machine.write(folder / "attester", '#!/bin/sh\necho "$1" >nonce; cat evidence\n')
    machine.sh("modprobe vsock_loopback; chmod +x attester; mkfifo nonce evidence", folder)

    pid = int(machine.sh(f": >said; setsid {serve} </dev/null >said 2>&1 & echo $!", folder))
    try:
        wait_for(lambda: "serving" in machine.read(folder / "said"), "the broker", 180, 0.5)
        machine.sh(f"setsid {get} --attester ./attester --platform snp >out 2>&1 &", folder)
        nonce = bytes.fromhex(machine.sh("cat nonce", folder))
        machine.write(folder / "made", vendor.snp(nonce).packed())
        machine.sh("cat made >evidence", folder)
        assert wait_for(lambda: machine.read(folder / "out"), "the key", 180, 0.5) == "over vsock"
        # This guest is a plain one, and has no evidence of its own.
        plain = machine.run(*get.split())
        assert (plain.status, plain.stdout) == (1, "") and "tsm/report" in plain.stderr
    finally:
        machine.signal(pid, 15)
    assert [event["reason"] for event in agent.events("attestation")] == ["attested"]
