# SPDX-License-Identifier: Apache-2.0
"""Protobuf's wire format, for messages that a test writes without our schemas."""


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(value)) + value
