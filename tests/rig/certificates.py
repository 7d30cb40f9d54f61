# SPDX-License-Identifier: Apache-2.0
"""Certificates from openssl's command, each with a new key on P-256."""

import subprocess
from pathlib import Path

SIGNED = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")


def make_certificate(
    folder: Path, name: str, names: str = "", signed: bool = False
) -> tuple[Path, Path]:
    """Writes NAME.pem and NAME.key. `names` are its alternative ones, such as "IP:127.0.0.1".

    It is its own CA, unless it is `signed` by the folder's certificate called "ca".
    """
    command = f"""
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2
        -subj /CN={name} -keyout {name}.key -out {name}.pem
    """.split()
    command += SIGNED if signed else ()
    command += ("-addext", f"subjectAltName={names}") if names else ()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"
