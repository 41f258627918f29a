"""The model to beat: logistic regression on the TF-IDF of character n-grams, which trains in seconds."""

from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from uncloak.warehouse.records import Array, Example


class LinearBaseline:
    """A linear classifier of the same training posts."""

    def __init__(self, train: Sequence[Example]) -> None:
        spaced = sum(" " in example.text for example in train) > len(train) / 2  # Then a character is only a letter.
        ngrams = TfidfVectorizer(analyzer="char", ngram_range=(1, 4 if spaced else 2), sublinear_tf=True)
        self._pipeline = make_pipeline(ngrams, LogisticRegression(C=4, solver="liblinear"))
        self._pipeline.fit([example.text for example in train], [example.gold.abusive for example in train])

    def probabilities(self, examples: Sequence[Example]) -> Array:
        """Each post's probability of abuse."""
        return self._pipeline.predict_proba([example.text for example in examples])[:, 1]
