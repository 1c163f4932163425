"""Free text as TF-IDF features, for languages with and without spaces between their words."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from kelm_models.arrays import Array, Labels, Matrix

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W{_UNSPACED}]+")
_MOST_TERMS, _MOST_TOPIC_TERMS = 100_000, 10_000
_TOPICS = 48


def n_words(text: str) -> float:
    return len(_RUN.sub(" ", text).split()) + sum(map(len, _RUN.findall(text))) / 2


def terms(text: str) -> list[str]:
    """Words; and where no spaces mark them, characters and pairs of characters."""
    found = _WORD.findall(text)
    for run in _RUN.findall(text):
        found += [*run, *map(operator.add, run, run[1:])]
    return found


@dataclass
class TermWeights:
    """Sparse, unless ``topics`` reduces the terms to a few dense features."""

    vocabulary: list[str]
    rarity: Array
    topics: Array | None

    @classmethod
    def of(cls, texts: Labels, stays_sparse: bool) -> TermWeights:
        counter = CountVectorizer(analyzer=terms, binary=True)
        # The blank's term keeps a column without any words from being an error.
        n_texts = np.asarray(counter.fit_transform([*texts, "_"]).sum(axis=0)).ravel()
        # A term of one text alone says nothing about any other.
        n_kept = np.clip((n_texts > 1).sum(), 1, _MOST_TERMS if stays_sparse else _MOST_TOPIC_TERMS)
        kept = np.sort(np.argsort(-n_texts, kind="stable")[:n_kept])
        rarity = 1 + np.log((1 + len(texts)) / (1 + n_texts[kept]))
        weights = cls(counter.get_feature_names_out()[kept].tolist(), rarity, None)
        if not stays_sparse:
            n_topics = min(_TOPICS, 1 + len(texts) // 20, len(kept))
            weights.topics = randomized_svd(weights(texts), n_topics, random_state=0)[2].T
        return weights

    def __call__(self, texts: Labels) -> Matrix:
        counter = CountVectorizer(analyzer=terms, vocabulary=self.vocabulary, dtype=np.float64)
        counts = counter.transform(texts)
        counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
        weights = sparse.csr_array(normalize(counts, copy=False))
        return weights if self.topics is None else weights @ self.topics
