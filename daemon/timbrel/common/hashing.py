"""Non-cryptographic hashes that fit SQLite's signed 64-bit integers."""

import xxhash


def hash_bytes(data: bytes) -> int:
    """Return a 63-bit hash of `data` that is the same in every process."""
    return xxhash.xxh3_64_intdigest(data) >> 1


def truncate_to_63_bits(number: int) -> int:
    """Return the low 63 bits of `number`, for values that are only tested for equality."""
    return number & (2**63 - 1)
