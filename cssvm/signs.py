"""What the classifiers share that answer by the sign of a decision value."""

from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags


class SignClassifier(ClassifierMixin):
    """For two classes. A subclass has `classes_` and `decision_function`."""

    def predict(self, X: ArrayLike) -> NDArray:
        """``classes_[1]`` where the decision value is zero or more, else ``classes_[0]``."""
        is_positive = self.decision_function(X) >= 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
