"""A quick, seeded run of the fuzz target."""

import random

import pytest
from support import fuzz_readers

PIECES = [*(bytes([byte]) for byte in b'\r\n\t 0123456789.+-eDj%#,;"\0\xff'), b"9" * 20, b"nan"]


def mutated(seed, rng):
    text = bytearray(seed[2:])
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text[start : start + rng.choice([0, 1, 1, 4])] = rng.choice([b"", *PIECES])
    return bytes([seed[0], rng.randrange(40)]) + text


@pytest.mark.parametrize("reader", range(len(fuzz_readers.CHECKS)))
def test_mutated_files_are_read_right_or_refused(reader):
    rng = random.Random(reader)
    seeds = [seed for seed in fuzz_readers.seeds() if seed[0] == reader]
    inputs = [
        mutated(rng.choice(seeds), rng)
        for _ in range(100 if 4 <= reader < fuzz_readers.FIRST_FOR_EDGES else 600)
    ]
    refused = [fuzz_readers.check(data) is None for data in seeds + inputs]
    assert any(refused)
    assert not all(refused)
