"""The pipeline topology: which stage consumes which topic."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from hubbub.config.area import Area
from hubbub.stage import Stage


@dataclass(frozen=True)
class StageSpec:
    """A stage's position in the pipeline. `name` keys stored checkpoints and offsets: keep it."""

    name: str
    service: str  # the service that runs the stage
    input_topic: str  # without the `kafka.prefix`
    message_type: str  # the name of the topic's message in hubbub.v1
    stage_path: str  # "module:Class" in the service's package, imported lazily
    sharded: bool = False

    def create_stage(self, area: Area, shard: int) -> Stage[Any]:
        stage_class = resolve_name(f"hubbub.services.{self.service}.{self.stage_path}")
        return stage_class(area, shard) if self.sharded else stage_class(area)


def get_area_and_shard(message: Any) -> tuple[str, int]:
    """Return the area and shard of `message`. The shard is 0 for unsharded message types."""
    inner = getattr(message, "counts", message)
    return inner.area, getattr(inner, "shard", 0)


CANDIDATE_STAGES = (
    StageSpec("binner", "binner", "posts", "Posts", "stage:Binner"),
    StageSpec("forecaster", "forecaster", "counts", "Counts", "stage:Forecaster", sharded=True),
    StageSpec("alert", "alert", "forecasts", "Forecast", "stage:AlertStage"),
)
CLASSIFIER = StageSpec(
    "classifier", "classifier", "candidates", "Candidates", "stage:ClassifierStage"
)
EVENT_SINK = StageSpec("event-keeper", "query", "events", "Events", "sinks:EventSink")
PIPELINE = (
    *CANDIDATE_STAGES,
    CLASSIFIER,
    StageSpec("clusterer", "clusterer", "posts", "Posts", "stage:Clusterer"),
    EVENT_SINK,
    StageSpec("collection-keeper", "query", "collections", "Collections", "sinks:CollectionSink"),
)
