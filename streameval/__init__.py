"""Rolling classifier metrics for production, exported to Prometheus."""

from importlib import import_module
from typing import TYPE_CHECKING

from streameval.alarms.callbacks import AlarmChange
from streameval.alarms.kinds import PositiveRateDrop, PrecisionDrop, RecallDrop
from streameval.errors import InvalidEvent, StoreError
from streameval.inputs.review import Review
from streameval.metrics.confusion import Confusion
from streameval.metrics.costs import Costs
from streameval.metrics.snapshot import Snapshot
from streameval.monitor import Monitor, Slice
from streameval.prometheus.collector import serve
from streameval.runtime.lock import is_compiled

__all__ = [
    "COMPILED",
    "AlarmChange",
    "Calibration",
    "Cause",
    "Comparison",
    "Confusion",
    "Costs",
    "Diagnosis",
    "Incident",
    "InvalidEvent",
    "Monitor",
    "MultiLabel",
    "PositiveRateDrop",
    "PrecisionDrop",
    "RecallDrop",
    "Review",
    "Slice",
    "Snapshot",
    "StoreError",
    "alert_rules",
    "grafana_dashboard",
    "serve",
]

COMPILED: bool = is_compiled()
"""Whether the hot path runs as C. Either way, the numbers are the same."""

if TYPE_CHECKING:
    __version__: str

    from streameval.alarms.diagnosis import Cause, Diagnosis, Incident
    from streameval.metrics.calibration import Calibration
    from streameval.metrics.comparison import Comparison
    from streameval.multilabel import MultiLabel
    from streameval.prometheus.dashboard import grafana_dashboard
    from streameval.prometheus.rules import alert_rules
else:
    # Few serving processes need these, so the rest do not pay to import them.
    _ON_DEMAND = {
        "Calibration": "metrics.calibration",
        "Cause": "alarms.diagnosis",
        "Comparison": "metrics.comparison",
        "Diagnosis": "alarms.diagnosis",
        "Incident": "alarms.diagnosis",
        "MultiLabel": "multilabel",
        "alert_rules": "prometheus.rules",
        "grafana_dashboard": "prometheus.dashboard",
    }

    def __dir__():
        return sorted({*globals(), *__all__})

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("streameval")
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'streameval' has no attribute {name!r}")
        return getattr(import_module(f"streameval.{_ON_DEMAND[name]}"), name)
