"""Hubbub finds hyper-local events in geotagged posts. The public names are imported on demand."""

from importlib import import_module
from typing import TYPE_CHECKING

from hubbub.errors import (
    AccessError,
    HubbubError,
    InputError,
    NotFoundError,
    ScratchSpaceError,
    ServiceError,
    UnavailableError,
)

__all__ = [
    "AccessError",
    "Client",
    "Clustering",
    "Detection",
    "EventChange",
    "EventDetails",
    "Explanation",
    "Forecasts",
    "Geocoding",
    "HubbubError",
    "InputError",
    "NotFoundError",
    "ScratchSpaceError",
    "ServiceError",
    "UnavailableError",
    "cluster_posts",
    "detect_events",
    "forecast_counts",
    "geocode_posts",
]

if TYPE_CHECKING:
    from hubbub.services.app.api.client import Client, EventChange, EventDetails
    from hubbub.services.app.api.clustering import Clustering
    from hubbub.services.app.api.detection import Detection
    from hubbub.services.app.api.explanations import Explanation
    from hubbub.services.app.api.forecasting import Forecasts
    from hubbub.services.app.api.geocoding import Geocoding
    from hubbub.services.app.api.public import (
        cluster_posts,
        detect_events,
        forecast_counts,
        geocode_posts,
    )
else:
    _CLASS_MODULES = {
        "Client": "client",
        "Clustering": "clustering",
        "Detection": "detection",
        "EventChange": "client",
        "EventDetails": "client",
        "Explanation": "explanations",
        "Forecasts": "forecasting",
        "Geocoding": "geocoding",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'hubbub' has no attribute {name!r}")
        module = import_module(f"hubbub.services.app.api.{_CLASS_MODULES.get(name, 'public')}")
        return getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
