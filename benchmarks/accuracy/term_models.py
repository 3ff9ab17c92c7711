"""Leave-one-crisis-out evaluation of term models.

Each crisis is excluded from both the examples and the reference. Its tweets are partitioned into
collections, which the models of the remaining crises then classify.
"""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from benchmarks.accuracy.event_sets import load_crises
from hubbub.posts import conform_to_schema
from hubbub.services.clusterer.summaries import (
    build_idf_function,
    summarize_collection,
    to_member_posts,
)
from hubbub.services.clusterer.term_models import TermModel, load_term_models, select_relevant_terms

TRAINED_TYPES = ("earthquake", "floods", "derailment")  # the types with more than one crisis
BUNDLED_MODEL_TYPES = {  # CrisisLex types per bundled model
    "earthquake": {"earthquake"},
    "flood": {"floods", "typhoon"},
    "fire": {"fire", "wildfire", "explosion"},
    "crash": {"crash", "derailment"},
    "attack": {"bombings", "shootings"},
}
COLLECTION_SIZES = (10, 50, 2000)  # tweets in a collection; the last holds a whole crisis

ModelsWithTypes = list[
    tuple[TermModel, set[str]]
]  # each model, and the types that it should accept


def train_models(training_posts: pl.DataFrame) -> ModelsWithTypes:
    """Train models in the same way as `hubbub train-terms --where type=...`."""
    texts = {
        t: (training_posts.filter(type=t)["text"], training_posts.remove(type=t)["text"])
        for t in TRAINED_TYPES
    }
    return [
        (TermModel(name=t, kind="type", terms=select_relevant_terms(*texts[t])), {t})
        for t in TRAINED_TYPES
    ]


def load_bundled_models(training_posts: pl.DataFrame) -> ModelsWithTypes:
    return [
        (model, BUNDLED_MODEL_TYPES[model.name])
        for model in load_term_models()
        if model.name in BUNDLED_MODEL_TYPES
    ]


def load_shuffled_posts() -> pl.DataFrame:
    row_index, nan = pl.int_range(pl.len()), float("nan")
    posts = load_crises().with_columns(id=row_index, user=row_index, time=0, lat=nan, lon=nan)
    posts = conform_to_schema(posts).with_columns(load_crises()["event"], load_crises()["type"])
    return posts[np.random.default_rng(0).permutation(len(posts))]


def generate_predictions(
    build_models: Callable[[pl.DataFrame], ModelsWithTypes],
) -> Iterator[tuple[str, int, bool, bool]]:
    """Yield (model name, collection size, expected match, predicted match)."""
    posts = load_shuffled_posts()
    get_idfs = build_idf_function(to_member_posts(posts))
    for (crisis, crisis_type), held_out in posts.group_by("event", "type", maintain_order=True):
        models = build_models(posts.remove(event=crisis))
        for size in COLLECTION_SIZES:
            for members in held_out.head(18 * size).iter_slices(size):
                matched = summarize_collection(
                    to_member_posts(members), get_idfs, [model for model, _ in models]
                ).types
                yield from (
                    (m.name, size, crisis_type in types, m.name in matched) for m, types in models
                )


def main() -> None:
    sizes = " | ".join(f"P, R at {size}" for size in COLLECTION_SIZES)
    print(f"| Model | {sizes} |\n|---|---|---|---|")
    for origin, build in (("trained", train_models), ("bundled", load_bundled_models)):
        counts = Counter(generate_predictions(build))
        for name in dict.fromkeys(name for name, *_ in counts):
            cells = " | ".join(
                _format_precision_recall(counts, name, size) for size in COLLECTION_SIZES
            )
            print(f"| {name}, {origin} | {cells} |")


def _format_precision_recall(counts: Counter, name: str, size: int) -> str:
    true_positives, false_positives = (
        counts[name, size, True, True],
        counts[name, size, False, True],
    )
    false_negatives = counts[name, size, True, False]
    precision = true_positives / max(true_positives + false_positives, 1)
    recall = true_positives / (true_positives + false_negatives)
    return f"{precision:.2f}, {recall:.2f}"


if __name__ == "__main__":
    main()
