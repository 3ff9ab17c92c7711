"""An alert stage for runs in which only the map reads the forecast."""

from collections.abc import Iterator

from hubbub.arrays import Ints
from hubbub.services.alert.forecast_corrector import AreaForecast
from hubbub.services.alert.stage import AlertStage
from hubbub.times import floor_to_hour
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.forecasts_pb2 import Forecast


class UnscannedAlertStage(AlertStage):
    """Stores the same activity as `AlertStage`, but emits no candidates."""

    def _detect_surges(
        self, forecasts: list[Forecast], area_forecast: AreaForecast, cells: Ints, users: Ints
    ) -> Iterator[Candidate]:
        hour_start = floor_to_hour(forecasts[0].counts.start_time, self.area.zone_info)
        self.baseline.set_hour_forecast(hour_start, area_forecast)
        return iter(())
