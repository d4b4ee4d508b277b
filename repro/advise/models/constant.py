"""The baseline that every other model must beat."""

from sklearn.dummy import DummyRegressor

from repro.model import Model


class Constant(DummyRegressor, Model):
    """Predicts the mean of the training runs for every configuration."""

    # mypy cannot see scikit-learn's methods, and would take the class as abstract.
    fit = DummyRegressor.fit
    predict = DummyRegressor.predict

    def ignored_features(self, features: list[str]) -> list[str]:
        return features
