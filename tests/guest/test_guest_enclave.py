# SPDX-License-Identifier: Apache-2.0
"""The enclave over real AF_VSOCK. One kernel plays both sides, through its loopback transport."""

import pytest

from custody import new_value, policy, rule
from rig.enclave import agent_yaml, enclave
from rig.guest import kernel
from rig.internet import LARGE
from rig.machine import wait_for

HOST = "files.example.com"
PORT = 7443
ANY_USERS_CALL = f"""
import socket
line = socket.socket(socket.AF_VSOCK)
line.connect((1, {PORT}))
print(line.recv(200))
"""

pytestmark = pytest.mark.parametrize("machine", kernel.SERIES[-1:], indirect=True)


@pytest.mark.soak
def test_a_request_goes_through_an_enclave_on_vsock(agent, machine, internet):
    offered = {"name": "model", "hosts": [HOST]}
    kept = {**offered, "file": agent.folder / "key", "ca_file": agent.folder / "ca.pem"}
    machine.write(kept["file"], new_value())
    machine.write(kept["ca_file"], internet.ca)
    machine.sh("modprobe vsock_loopback")
    fetch = f'curl -sSf -H "x-api-key: $API_KEY" https://{HOST}/large | wc -c'

    agent.stop()
    with enclave(machine, kept, listen=f"vsock:any:{PORT}"):
        agent.start(agent_yaml({"address": f"vsock:1:{PORT}"}, offered))
        wait_for(lambda: machine.exists(agent.state_dir / "agent.sock"), "the agent", 180, 0.5)
        result = agent.run(policy(rule("model", HOST)), "sh", "-c", fetch).check()
        assert int(result.stdout) == len(LARGE)
        assert "port below 1024" in machine.run("python3", "-c", ANY_USERS_CALL).check().stdout
    assert agent.events("request")[-1]["status"] == 200
    agent.stop()
