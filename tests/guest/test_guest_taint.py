# SPDX-License-Identifier: Apache-2.0
"""Watched files under BPF LSM, where the hook itself labels the sandbox."""

# ruff: noqa: F401
from test_watched_files import (
    test_a_label_follows_its_file,
    test_only_a_read_brings_a_label,
)
