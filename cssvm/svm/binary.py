"""What all classifiers for two classes share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets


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


def two_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The two sorted labels, and a mask of the rows that have the second."""
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y has {len(classes)} classes."
        )
    if not len(classes):
        raise ValueError("y is empty; pass examples of both classes.")
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    return classes, y == classes[1]
