"""Everything that knows RecBole's internals. Importing it makes RecBole run on current libraries."""

from recbole_hyper.integration.deferred import deferred, import_without

# RecBole takes these from scikit-learn, which is slow to import, for metrics that we do not offer.
_RATING_METRICS = ("auc", "log_loss", "mean_absolute_error", "mean_squared_error")
import_without(
    "recbole.evaluator",
    "sklearn.metrics",
    **{name: deferred("sklearn.metrics", name) for name in _RATING_METRICS},
)

from recbole_hyper.integration import fixes  # noqa: E402  (it imports RecBole)

fixes.apply()
