"""Measures detection and calibration on Vancouver's Instagram posts, beside a plain count scan.

It fits a model that holds out May, which takes minutes, and writes the reliability plot. It uses
`tools/score_stream.py`, which is distributed beside the research data.
"""

import runpy
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.accuracy import plain_scan
from benchmarks.accuracy.default_model import (
    CHECK_INS_END,
    VANCOUVER_END,
    FittedMethod,
    fit_default_method,
)
from benchmarks.accuracy.reliability import bin_predictions, draw_reliability_plot
from benchmarks.accuracy.streams import REAL_STREAMS, Stream, load_real_stream, run_classifier
from benchmarks.accuracy.training_examples import collect_hindsight_examples
from benchmarks.harness import RESEARCH_DATA
from hubbub.events.states import is_listed
from hubbub.services.classifier.stage import ClassifierStage
from hubbub.services.classifier.training.logistic import predict_rows

PLOT_PATH = Path(__file__).parents[2] / "docs" / "reliability.svg"
SCAN_THRESHOLDS = (5, 6, 7)
COLD_START_END = datetime(2015, 5, 13, tzinfo=UTC)  # three days after May's first post
DENSER_SHARE, DENSER_SEED = 0.4, 5  # of another week's users; training uses another seed
COLUMNS = {
    "reports_per_day": "Reports a day",
    "crowd_recall": "Crowd recall",
    "precision": "Precision",
    "listed_recall": "Listed events found",
    "listed_median_delay_min": "Their median delay, minutes",
    "crowd_median_delay_min": "Median delay of all crowds, minutes",
}


def print_scores(
    posts: pl.DataFrame, reports_by_name: dict[str, list[tuple]], start: datetime | None
) -> None:
    """Each report is (time, lat, lon). With no `start`, the scorer's own warm-up applies."""
    scorer = runpy.run_path(str(RESEARCH_DATA.parent / "tools" / "score_stream.py"))
    path, timezone = REAL_STREAMS["vancouver"]
    table = pd.DataFrame({name: posts[name].to_numpy() for name in ("user", "time", "lat", "lon")})
    table["time"] = pd.to_datetime(table["time"], unit="s", utc=True)
    stream = scorer["load_stream"](table, timezone)
    listed = pd.read_csv((RESEARCH_DATA / path).with_name("listed_events.csv"))
    truths = {
        "crowd": scorer["find_crowds"](stream),
        "listed": scorer["locate_listed"](stream, listed),
    }
    first_day = start.timestamp() // 86_400 if start else stream.days[scorer["WARM_UP_DAYS"]]
    print(f"| Detector | {' | '.join(COLUMNS.values())} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name, reports in reports_by_name.items():
        frame = pd.DataFrame(reports, columns=["time", "lat", "lon"])
        frame["time"] = pd.to_datetime(frame["time"], unit="s", utc=True)
        frame = scorer["add_local_columns"](frame, "time", stream.origin, timezone)
        scores = scorer["score_reports"](stream, frame, truths, first_day)
        print(f"| {name} | {' | '.join(f'{scores[key]:.2f}' for key in COLUMNS)} |")


def detect_reports(stream: Stream, fitted: FittedMethod | None = None) -> dict[str, list[tuple]]:
    """With no `fitted`, use the bundled models and their weekly refits."""
    if fitted:
        with TemporaryDirectory() as directory:
            fitted.model.write_file(path := Path(directory, "model.json"))
            classifier = ClassifierStage(stream.area.model_copy(update={"model": path}))
        classifier.crowd_detector.network = fitted.network
    else:
        classifier = ClassifierStage(stream.area)
    events = {event.id: event for event in run_classifier(stream, classifier)}.values()
    alerts = [event for event in events if event.HasField("detect_time")]
    kept = list(filter(is_listed, alerts))
    return {
        name: [(event.detect_time.seconds, event.lat, event.lon) for event in selected]
        for name, selected in (("Hubbub", kept), ("Hubbub, with retracted alerts", alerts))
    }


def write_reliability_plot(fitted: FittedMethod) -> None:
    curves = {}
    for title, names, start in (
        ("Vancouver, May", ["vancouver"], VANCOUVER_END.timestamp()),
        ("New York check-ins, from July", ["check-ins"], CHECK_INS_END.timestamp()),
        ("Hefei and Dutch posts, with text", ["hefei", "dutch"], 0),
    ):
        examples = [
            example
            for name in names
            for example in collect_hindsight_examples(load_real_stream(name), fitted.network)
            if int(example.name) >= start
        ]
        probabilities = predict_rows(fitted.model, [example.features for example in examples])
        curves[title] = bin_predictions(probabilities, np.array([e.is_event for e in examples]))
        print(title, *curves[title], sep="\n")
    PLOT_PATH.write_text(draw_reliability_plot(curves))


def main() -> None:
    stream, (held_out, _) = load_real_stream("vancouver"), fit_default_method()
    scores = plain_scan.score_posts(stream)
    scans = {
        f"Plain scan, threshold {threshold}": plain_scan.select_reports(scores, threshold)
        for threshold in SCAN_THRESHOLDS
    }
    print("May, held out")
    print_scores(stream.posts, detect_reports(stream, held_out) | scans, VANCOUVER_END)
    print("May, held out, with no earlier posts")
    may = replace(stream, posts=stream.posts.filter(pl.col("time") >= VANCOUVER_END.timestamp()))
    print_scores(may.posts, detect_reports(may, held_out), COLD_START_END)
    print("May, held out, in a simulated denser stream")
    denser = stream.superpose_weeks(DENSER_SHARE, DENSER_SEED)
    print_scores(denser.posts, detect_reports(denser, held_out), VANCOUVER_END)
    print("January to May, with the bundled model")
    print_scores(stream.posts, detect_reports(stream) | scans, None)
    write_reliability_plot(held_out)


if __name__ == "__main__":
    main()
