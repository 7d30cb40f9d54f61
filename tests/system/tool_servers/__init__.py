# SPDX-License-Identifier: Apache-2.0
"""MCP servers and clients for the tool gateway's tests: scripted ones, and the official SDK's."""

import hashlib
import json


def digest(value):
    """RFC 8785, for values without fractions or keys beyond ASCII."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()
