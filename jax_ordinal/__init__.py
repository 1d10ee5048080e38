"""Recover distances from their order alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jax_ordinal._batch import recover_batch
    from jax_ordinal._chain import Bounds, chain_bounds, midpoints
    from jax_ordinal._comparisons import comparison_mask, from_comparisons
    from jax_ordinal._embed import embed, strain
    from jax_ordinal._estimate import Estimate
    from jax_ordinal._landmarks import Landmarks, fit_landmarks
    from jax_ordinal._memory import TooLargeError
    from jax_ordinal._minplus import min_plus, shortest_paths
    from jax_ordinal._oracle import from_oracle
    from jax_ordinal._oracle_chain import chain_bounds_from_oracle
    from jax_ordinal._order import Order, rank
    from jax_ordinal._projection import Projection, nearest_metric
    from jax_ordinal._recover import recover
    from jax_ordinal._status import Doubt, Status, UnreliableWarning

__version__ = "0.1.0"

# Names load on first use: the command line starts without JAX, and nothing optional is imported.
_SUBMODULES = ("io", "plot", "sklearn", "spaces", "theory")
_HOMES = {
    "Bounds": "_chain",
    "Doubt": "_status",
    "Estimate": "_estimate",
    "Landmarks": "_landmarks",
    "Order": "_order",
    "Projection": "_projection",
    "Status": "_status",
    "TooLargeError": "_memory",
    "UnreliableWarning": "_status",
    "chain_bounds": "_chain",
    "chain_bounds_from_oracle": "_oracle_chain",
    "comparison_mask": "_comparisons",
    "embed": "_embed",
    "fit_landmarks": "_landmarks",
    "from_comparisons": "_comparisons",
    "from_oracle": "_oracle",
    "midpoints": "_chain",
    "min_plus": "_minplus",
    "nearest_metric": "_projection",
    "rank": "_order",
    "recover": "_recover",
    "recover_batch": "_batch",
    "shortest_paths": "_minplus",
    "strain": "_embed",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return globals().setdefault(
            name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBMODULES]
