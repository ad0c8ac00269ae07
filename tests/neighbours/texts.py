"""The plain definitions of the distances between strings, and strings that lie near each other."""

from fractions import Fraction
from functools import partial

import numpy as np
from rapidfuzz import distance, process

from nearfit.metrics import OSA, Indel, JaroWinkler, Levenshtein

COUNTS = [Levenshtein(), OSA(), Indel()]
SHARES = [Levenshtein(True), OSA(True), Indel(True), *map(JaroWinkler, (0.1, 0, 0.4))]


def plain_distance(metric, a, b):
    if isinstance(metric, JaroWinkler):
        return _jaro_winkler(a, b, metric.prefix_weight)
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    substitution = 2 if isinstance(metric, Indel) else 1
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            ways = [table[i - 1][j] + 1, table[i][j - 1] + 1]
            ways.append(table[i - 1][j - 1] + substitution * (a[i - 1] != b[j - 1]))
            if isinstance(metric, OSA) and min(i, j) > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
                ways.append(table[i - 2][j - 2] + 1)
            table[i][j] = min(ways)
    most = len(a) + len(b) if isinstance(metric, Indel) else max(len(a), len(b))
    return table[-1][-1] / (max(most, 1) if metric.normalized else 1)


def _jaro_winkler(a, b, weight):
    reach, matched = max(max(len(a), len(b)) // 2 - 1, 0), {}
    for i, letter in enumerate(a):
        free = [j for j in range(len(b)) if abs(i - j) <= reach and j not in matched]
        matched |= dict.fromkeys([j for j in free if b[j] == letter][:1], letter)
    if not (m := len(matched)):
        return float(bool(a or b))
    swaps = sum(x != b[j] for x, j in zip(matched.values(), sorted(matched), strict=True)) // 2
    jaro = (Fraction(m, len(a)) + Fraction(m, len(b)) + Fraction(m - swaps, m)) / 3
    prefix = max(n for n in range(min(len(a), len(b), 4) + 1) if a[:n] == b[:n])
    return float(1 - jaro) * (max(1 - prefix * weight, 0) if jaro > Fraction(7, 10) else 1)


def rapidfuzz_matrix(metric, queries, points):
    module, options = getattr(distance, type(metric).__name__), metric.options()
    scorer = module.normalized_distance if options.pop("normalized", False) else module.distance
    return process.cdist(queries, points, scorer=partial(scorer, **options), dtype=np.float64)


def families(rng, alphabet, lengths, count):
    """Strings of about these lengths, in families of six that lie a few edits apart."""
    strings = []
    while len(strings) < count:
        letters = [alphabet[i] for i in rng.integers(len(alphabet), size=rng.choice(lengths))]
        for _ in range(6):
            strings.append("".join(letters))
            for _ in range(rng.integers(3)):
                at, new = rng.integers(len(letters) + 1), [alphabet[rng.integers(len(alphabet))]]
                edits = [(0, new), (1, []), (1, new), (2, letters[at : at + 2][::-1])]
                replaced, replacement = edits[rng.integers(4)]
                letters[at : at + replaced] = replacement
    return [strings[i] for i in rng.permutation(count)]


# "a", "A", "š" and "\U0001f661" agree in their lowest bits, and the last two in a whole byte.
KINDS = {
    "unicode": ("abA\0é\ud83d\ude00š\U0001f661", range(12)),
    "binary": ("ab", range(40)),
    "reads": ("ACGT", [31, 33, 63, 64, 65, 128, 200]),
    "words": ("abcdefghijklmnop", range(30)),
}
