"""scikit-learn's metadata routing and splitters, for the cross-validated estimators."""

from collections.abc import Iterable
from typing import Any

from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastlasso._data.row_blocks.row_order import load_rows
from fastlasso.estimators._rows import convert_table


def create_router(estimator: Any, **consumers: tuple[Any, str]) -> MetadataRouter:
    """Return the routes from `estimator.fit` to each of `consumers`, given as (object, name of its method)."""
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    for name, (consumer, method) in consumers.items():
        router.add(method_mapping=MethodMapping().add(caller="fit", callee=method), **{name: consumer})
    return router


def route_metadata(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
    """Return `sample_weight` and `params` of a call to `fit`, by consumer. Return None if routing is disabled."""
    if get_config()["enable_metadata_routing"]:
        metadata = params if sample_weight is None else params | {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **metadata)
    if params:
        raise ValueError(
            f"Passing {', '.join(params)} to {type(estimator).__name__}.fit is only supported if "
            "enable_metadata_routing=True, which sklearn.set_config sets."
        )
    return None


def split_rows(cv: Any, X: Any, y: Any, routes: Any, is_classifier: bool = False) -> Iterable[Any]:
    """Return the (train, test) pairs of `cv`. Splitters need y and their metadata in `routes` in memory."""
    metadata = dict(routes.splitter.split) if routes else {}
    y, *values = map(convert_table, load_rows(y, *metadata.values()))
    return check_cv(cv, y, classifier=is_classifier).split(X, y, **dict(zip(metadata, values, strict=True)))
