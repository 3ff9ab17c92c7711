# /// script
# dependencies = ["quixstreams==3.28.1"]
# ///
"""A Quix Streams job that counts distinct users per cell and hour, with the default settings."""

import sys
import time
from datetime import timedelta
from typing import Any

from quixstreams import Application
from quixstreams.dataframe.windows import Aggregator


class DistinctCount(Aggregator):
    """The state is a list because it is stored as JSON."""

    def initialize(self) -> list:
        return []

    def agg(self, old: list, new: dict, timestamp: int) -> list:
        return old if new[self.column] in old else [*old, new[self.column]]

    def result(self, value: list) -> int:
        return len(value)


def run_job(address: str, topic: str, post_count: int, state_directory: str) -> float:
    times: list[float] = []

    def record_time(_topic: str, _partition: int, offset: int) -> None:
        if offset in (0, post_count - 1):
            times.append(time.perf_counter())
        if offset == post_count - 1:
            app.stop()

    def get_timestamp(post: dict, *_: Any) -> int:
        return post["time"] * 1000

    app = Application(
        address,
        consumer_group=topic,
        auto_offset_reset="earliest",
        state_dir=state_directory,
        on_message_processed=record_time,
        loglevel="ERROR",
    )
    posts = app.dataframe(app.topic(topic, timestamp_extractor=get_timestamp))
    windows = posts.tumbling_window(timedelta(hours=1)).agg(users=DistinctCount("user"))
    windows.final().to_topic(app.topic(f"{topic}-counts"))
    app.run()
    return times[-1] - times[0]


if __name__ == "__main__":
    print(run_job(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]))
