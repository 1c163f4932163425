"""Free text as TF-IDF features, for languages with and without spaces between their words."""

import operator
import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.io.roles import UNSPACED, UNSPACED_RUN

_WORD = re.compile(rf"[^\W{UNSPACED}]+")
_MOST_TERMS, _MOST_TOPIC_TERMS = 100_000, 10_000
_TOPICS = 48


def terms(text: str) -> list[str]:
    """The words of a text. In scripts without spaces, its characters and pairs of characters."""
    found = _WORD.findall(text)
    for run in UNSPACED_RUN.findall(text):
        found += [*run, *map(operator.add, run, run[1:], strict=False)]
    return found


@dataclass
class TermWeights:
    """TF-IDF features, with ``rarity`` as the IDF. ``topics`` reduces them to a few dense ones."""

    vocabulary: list[str]
    rarity: Array
    topics: Array | None

    @classmethod
    def of(cls, texts: Labels, stays_sparse: bool) -> TermWeights:
        # scikit-learn is imported here and below, so that only models of text need it to predict.
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.utils.extmath import randomized_svd

        counter = CountVectorizer(analyzer=terms, binary=True)
        # The extra text keeps scikit-learn from refusing a column that has no words at all.
        n_texts = np.asarray(counter.fit_transform([*texts, "_"]).sum(axis=0)).ravel()
        # A term that only one text has is of no use for predicting others.
        n_kept = np.clip((n_texts > 1).sum(), 1, _MOST_TERMS if stays_sparse else _MOST_TOPIC_TERMS)
        kept = np.sort(np.argsort(-n_texts, kind="stable")[:n_kept])
        rarity = 1 + np.log((1 + len(texts)) / (1 + n_texts[kept]))
        weights = cls(counter.get_feature_names_out()[kept].tolist(), rarity, None)
        if not stays_sparse:
            n_topics = min(_TOPICS, 1 + len(texts) // 20, len(kept))
            weights.topics = randomized_svd(weights(texts), n_topics, random_state=0)[2].T
        return weights

    def names(self, column: str) -> list[str]:
        if self.topics is None:
            return [f"{column}={term}" for term in self.vocabulary]
        return [f"{column} topic {place + 1}" for place in range(self.topics.shape[1])]

    def __call__(self, texts: Labels) -> Matrix:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        counter = CountVectorizer(analyzer=terms, vocabulary=self.vocabulary, dtype=np.float64)
        counts = counter.transform(texts)
        counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
        weights = sparse.csr_array(normalize(counts, copy=False))
        return weights if self.topics is None else weights @ self.topics
