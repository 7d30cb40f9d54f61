# SPDX-License-Identifier: Apache-2.0
"""The containment suite's table, and the page that its results make. See docs/testing.md."""
