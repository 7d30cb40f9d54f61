# SPDX-License-Identifier: Apache-2.0
"""Debian's kernels under QEMU, with the built program inside."""
