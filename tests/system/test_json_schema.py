# SPDX-License-Identifier: Apache-2.0
"""The JSON Schema validator beside python3-jsonschema, and canonical JSON beside JavaScript's."""

import json
import struct
import subprocess
from collections import Counter
from math import isfinite
from random import Random

from jsonschema import Draft202012Validator

from rig import BUILD, SOAK

KEYS = ["a", "b", "ab", "é"]
SCALARS = [None, True, False, 0, 1, 2, 2.0, -1, 0.5, 6, "", "a", "ab", "ba", "é😀", "abc"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]


def judge(pairs):
    lines = "".join(json.dumps(pair) + "\n" for pair in pairs).encode()
    said = subprocess.run(
        [BUILD / "tests/judge-schema"], input=lines, capture_output=True, check=True
    )
    return [line.decode().split(" ", 1) for line in said.stdout.splitlines()]


def some(random, items, least=0):
    return random.sample(items, random.randint(least, 2))


def value(random, depth=2):
    kind = random.randrange(4) if depth else 0
    if kind == 1:
        return [value(random, depth - 1) for _ in range(random.randrange(4))]
    if kind == 2:
        return {key: value(random, depth - 1) for key in some(random, KEYS)}
    return random.choice(SCALARS)


def schema(random, depth=3, refers=True):
    """Without `unevaluated*`, and with no bool in `const` or `enum`: the other errs on those."""

    def inner():
        return schema(random, depth - 1, refers)

    def several():
        return [inner() for _ in range(random.randint(1, 3))]

    constants = [s for s in SCALARS if s not in (0, 1)] + [["a"], {"a": 2}]
    makers = {
        "type": lambda: some(random, TYPES, 1),
        "const": lambda: random.choice(constants),
        "enum": lambda: some(random, constants, 1),
        "multipleOf": lambda: random.choice([2, 3, 0.5]),
        "pattern": lambda: random.choice(["^a", "b$", "^.{2}$", "[^a-c]"]),
        "required": lambda: some(random, KEYS),
        "dependentRequired": lambda: {"a": some(random, KEYS)},
    }
    for bound in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]:
        makers[bound] = lambda: random.choice([0, 0.5, 2])
    for bound in [
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "minProperties",
        "maxProperties",
    ]:
        makers[bound] = lambda: random.randrange(3)
    if refers:
        makers["$ref"] = lambda: "#/$defs/a~1b"
    if depth:
        makers |= dict.fromkeys(
            ["not", "items", "contains", "propertyNames", "additionalProperties"], inner
        )
        makers |= dict.fromkeys(["if", "then", "else"], inner)
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several)
        for keyword in "properties", "patternProperties", "dependentSchemas":
            makers[keyword] = lambda: {key: inner() for key in some(random, KEYS)}
    if random.random() < 0.1:
        return random.random() < 0.7
    return {word: makers[word]() for word in random.sample(sorted(makers), random.randint(1, 4))}


def test_the_validator_agrees_with_another():
    random, cases = Random(7), []
    for _ in range(20000 if SOAK else 600):
        root = {"allOf": [schema(random)], "$defs": {"a/b": schema(random, 1, refers=False)}}
        cases += [(root, value(random)) for _ in range(5)]
    verdicts = [verdict for verdict, _ in judge(cases)]
    for (root, instance), verdict in zip(cases, verdicts, strict=True):
        fits = Draft202012Validator(root).is_valid(instance)
        assert verdict == ("fits" if fits else "misses"), (root, instance)
    assert min(Counter(verdicts).values()) > len(cases) / 5


def test_numbers_and_keys_are_written_as_javascript_writes_them():
    random = Random(7)
    values = [*filter(isfinite, struct.unpack("3000d", random.randbytes(24000)))]
    values += [
        round(random.random(), 3) * 10.0**power for power in range(-12, 25) for _ in range(20)
    ]
    values += [{key: key for key in ("\ufb33", "😀", "é", "\n\x7f\u2028", "a", "B")}]
    script = """for (const v of JSON.parse(require("fs").readFileSync(0)))
        console.log(JSON.stringify(v, Object.keys(v).sort()))"""
    node = subprocess.run(
        ["node", "-e", script], input=json.dumps(values).encode(), capture_output=True
    )
    ours = [text.encode() for _, text in judge([(True, v) for v in values])]
    assert ours == node.stdout.splitlines()
