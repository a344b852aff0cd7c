"""The embedding that needs no model: counts of hashed character trigrams."""

import math
import zlib

DIMENSIONS = 512


def trigram_vector(text: str) -> list[float]:
    """A unit vector; texts that share much wording point the same way."""
    padded = f"  {' '.join(text.lower().split())} "
    counts = [0] * DIMENSIONS
    for start in range(len(padded) - 2):
        trigram = padded[start : start + 3].encode(errors="surrogatepass")
        counts[zlib.crc32(trigram) % DIMENSIONS] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]
