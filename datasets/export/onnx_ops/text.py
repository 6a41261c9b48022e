"""Strings and n-grams."""

from typing import Any

import numpy as np

from .cases import Cases


def words(*rows: Any) -> np.ndarray:
    return np.array(rows, object)


def add(c: Cases) -> None:
    c.op("StringConcat", words(["a"], ["é"]), words("x", "", "yz"))
    c.op("RegexFullMatch", words("ab1", "ab", "xab1"), pattern=r"[a-b]+\d")
    lines = words("  one two  three ", "a,b,,c", "")
    for options in ({}, {"maxsplit": 1}, {"delimiter": ","}, {"delimiter": ",", "maxsplit": 2}):
        c.op("StringSplit", lines, results=2, **options)  # type: ignore[arg-type]
    days = words("Monday", "tuesday", "MONDAY")
    c.op("StringNormalizer", days, case_change_action="UPPER", locale="C")
    c.op("StringNormalizer", days[None], stopwords=["monday"], locale="C")
    c.op("StringNormalizer", days[:1], stopwords=["Monday"], is_case_sensitive=1, locale="C")
    tokenizers: list[tuple[int, int, dict[str, Any]]] = [
        (0, 2, {"tokenexp": "[a-z]+"}),
        (1, 1, {"separators": [" ", ","]}),
        (0, 1, {"separators": [""]}),
    ]
    for mark, shortest, pattern in tokenizers:
        more: dict[str, Any] = {"mark": mark, "mincharnum": shortest, **pattern}
        c.op("com.microsoft.Tokenizer", lines[:2], pad_value="#", **more)

    c.op("Cast", np.array([0.1, -2, 1e-5, 123456789, np.nan, -np.inf], np.float32), to=8)
    c.op("Cast", np.array([-7, 2**60]), to=8)
    c.op("Cast", words("1.5", "-2e3", "NaN", "-INF"), to=1)
    c.op("Cast", words("12", "-9007199254740993"), to=7)

    pool = [2, 3, 5, 4, 5, 3, 2, 2, 3, 5]
    grams: dict[str, Any] = {
        "ngram_counts": [0, 4],
        "ngram_indexes": [6, 1, 2, 3, 4, 5, 0],
        "max_gram_length": 2,
    }
    weights, tokens = c.floats(7, low=1).tolist(), c.integers(1, 6, 3, 9)
    for mode, shortest, skips in [("TF", 1, 0), ("IDF", 2, 1), ("TFIDF", 1, 3)]:
        more = {"mode": mode, "min_gram_length": shortest, "max_skip_count": skips, **grams}
        c.op("TfIdfVectorizer", tokens, pool_int64s=pool, weights=weights, **more)
    c.op(
        "TfIdfVectorizer",
        tokens[0].astype(str).astype(object),
        pool_strings=list(map(str, pool)),
        **more,
    )
