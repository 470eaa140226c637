"""symgd models as scikit-learn estimators. They need the `sklearn` extra."""

from symgd.sklearn.classifier import Classifier
from symgd.sklearn.regressor import Regressor

__all__ = ["Classifier", "Regressor"]
