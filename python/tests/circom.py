"""Writes circom's files, and makes circuits to put in them."""

import random
import struct

BN254 = 21888242871839275222246405745257275088548364400416034343698204186575808495617


def container(magic, version, sections):
    bodies = (struct.pack("<IQ", kind, len(body)) + body for kind, body in sections)
    return magic + struct.pack("<II", version, len(sections)) + b"".join(bodies)


def field(prime, width):
    return struct.pack("<I", width) + prime.to_bytes(width, "little")


def wtns(values, prime=BN254, width=32):
    header = field(prime, width) + struct.pack("<I", len(values))
    body = b"".join(value.to_bytes(width, "little") for value in values)
    return container(b"wtns", 2, [(1, header), (2, body)])


def r1cs(rows, wires, prime=BN254, width=32, more=()):
    """Each row is three lists of (wire, coefficient). The sections come in circom's order."""

    def combination(terms):
        packed = (struct.pack("<I", wire) + by.to_bytes(width, "little") for wire, by in terms)
        return struct.pack("<I", len(terms)) + b"".join(packed)

    header = field(prime, width) + struct.pack("<IIIIQI", wires, 0, 0, 1, wires, len(rows))
    body = b"".join(combination(terms) for row in rows for terms in row)
    labels = struct.pack(f"<{wires}Q", *range(wires))
    return container(b"r1cs", 1, [(2, body), (1, header), (3, labels), *more])


def total(terms, witness, prime):
    return sum(witness[wire] * by for wire, by in terms) % prime


def violated(rows, witness, prime=BN254):
    sums = ([total(terms, witness, prime) for terms in row] for row in rows)
    return [index for index, (a, b, c) in enumerate(sums) if (a * b - c) % prime]


def circuit(count, prime=BN254, seed=0):
    """Rows of about six terms, each of which defines one new wire, and their witness."""
    rng = random.Random(seed)

    def terms(most):
        wires = rng.sample(range(len(witness)), rng.randint(0, most))
        return [(wire, rng.choice([1, prime - 1, rng.randrange(prime)])) for wire in wires]

    rows, witness = [], [1, 0, prime - 1, rng.randrange(prime)]
    for _ in range(count):
        a, b, c = terms(4), terms(4), terms(2)
        product = total(a, witness, prime) * total(b, witness, prime)
        rows.append((a, b, [*c, (len(witness), 1)]))
        witness.append((product - total(c, witness, prime)) % prime)
    return rows, witness
