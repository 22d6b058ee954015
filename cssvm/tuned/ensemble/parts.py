"""The SVMs of the ensemble. Their settings are fixed, and the same for every table."""

from typing import NamedTuple


class Part(NamedTuple):
    finds: str
    kernel: str
    # For weights of mean 1.
    C: float
    # On inputs whose variances sum to 1.
    gamma: float
    # How much log loss it must save on a large table to be worth its time.
    price: float


PARTS = {
    "additive": Part("Each feature's own effect", "additive", 0.01, 1.0, 0.0),
    "smooth": Part("Gentle interactions", "rbf+additive", 0.3, 0.5, 5e-5),
    "learned": Part("Sharp interactions", "laplace", 1.0, 0.5**0.5, 1e-4),
    "narrow": Part("The outcomes of near twins", "rbf", 3.0, 4.5, 4e-4),
}
