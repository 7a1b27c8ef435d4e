"""`select` as a scikit-learn estimator."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpucvi._runtime.limits import limits
from gpucvi._runtime.progress import Report
from gpucvi.backend import in_gpu_memory
from gpucvi.backend.types import Array, BackendName
from gpucvi.cluster.base import with_standard_wording
from gpucvi.data.frames import as_table, only_columns
from gpucvi.data.preprocessing.cells import is_anndata
from gpucvi.parallel.runner import Folder
from gpucvi.selection.select import select


class AutoCluster(ClusterMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Clustering that chooses its own algorithm, settings and number of clusters.

    The parameters are those of `select`. Label arrays cannot follow a pipeline's rows through
    cross-validation, so for `candidates` call `select` itself.

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        Every row's cluster, from 0, or -1 for a row without a usable value. `selection_.noise`
        marks the rows that the winner calls noise.
    n_clusters_ : int
    selection_ : Selection
        The winner and the evidence for it; `selection_.save(folder)` keeps it without pickle.
    n_features_in_, feature_names_in_
        As in scikit-learn, whose rule holds here: new rows have the same columns in the same order.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    >>> model = AutoCluster().fit(X)
    >>> model.n_clusters_, model.predict([[0, 0], [18, 18]]).tolist()
    (3, [0, 2])
    """

    def __init__(
        self,
        *,
        columns: Any = None,
        text: Any = None,
        criterion: str = "agreement",
        n_clusters: int | range | tuple[int, int] | None = None,
        algorithms: Any = None,
        min_cluster_size: int | None = None,
        metric: str | None = None,
        scale: str | bool = "auto",
        time_budget: float | None = None,
        neighbors: str = "auto",
        backend: BackendName = "auto",
        random_state: int | None = 0,
        progress: bool | Report = False,
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        executor: Any = None,
        checkpoint: Folder = None,
    ) -> None:
        self.columns = columns
        self.text = text
        self.criterion = criterion
        self.n_clusters = n_clusters
        self.algorithms = algorithms
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.scale = scale
        self.time_budget = time_budget
        self.neighbors = neighbors
        self.backend = backend
        self.random_state = random_state
        self.progress = progress
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.executor = executor
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose a clustering of the rows of `X`, and return this estimator; `y` is ignored."""
        try:
            best = select(X, **self.get_params(deep=False))
        except ValueError as error:
            raise with_standard_wording(error, X) from None
        self._match_columns(X, reset=True)
        self.selection_, self.labels_, self.n_clusters_ = best, best.labels, best.n_clusters
        self.n_features_in_ = best.encoder.n_inputs
        return self

    def predict(self, X: Any) -> Array:
        """Give each row the cluster of the nearest landmark, in the view that was scored."""
        return self._apply("predict", X)

    def transform(self, X: Any) -> Array:
        """Return rows in the view that was scored: as given, standardised or projected."""
        return self._apply("transform", X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`: after the input's, or autocluster0... if projected."""
        names, best = super().get_feature_names_out(input_features), self.selection_
        encoder, width = best.encoder, best.landmarks.points.shape[1]
        if best.view.components is not None or encoder.reduction or encoder.cells:
            return np.array([f"autocluster{number}" for number in range(width)], object)
        return np.array(replace(encoder, inputs=list(names)).names, object)

    def _apply(self, method: str, X: Any) -> Array:
        check_is_fitted(self)
        self._match_columns(X, reset=False)
        try:
            with limits(n_jobs=self.n_jobs, memory_limit=self.memory_limit):
                return getattr(self.selection_, method)(X, backend=self.backend)
        except ValueError as error:
            raise with_standard_wording(error, X) from None

    def _match_columns(self, X: Any, reset: bool) -> None:
        """Record or compare the columns; other shapes are left to the check of the data."""
        if is_anndata(X):  # whose genes are matched by name
            return
        X = only_columns(as_table(X))
        if len(getattr(X, "shape", ())) == 2 or (reset and not in_gpu_memory(X)):
            validate_data(self, X, reset=reset, skip_check_array=True)

    def __sklearn_clone__(self) -> Self:
        """Share the executor with a clone, since its workers cannot be copied."""
        without = copy.copy(self).set_params(executor=None)
        return BaseEstimator.__sklearn_clone__(without).set_params(executor=self.executor)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
