# SPDX-License-Identifier: Apache-2.0
"""A published port in Debian's kernels."""

from test_ingress import test_a_server_on_the_sandboxs_loopback

__all__ = ["test_a_server_on_the_sandboxs_loopback"]
