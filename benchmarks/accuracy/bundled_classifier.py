"""Rebuilds the classifier's bundled models.

python -m benchmarks.accuracy.bundled_classifier [paper] [posts] [default]
"""

import sys

from benchmarks.accuracy.default_model import DUTCH, fit_default_method
from benchmarks.harness import RESEARCH_DATA
from hubbub.services.classifier.crowds.network import BUNDLED_NETWORK_PATH
from hubbub.services.classifier.model import ASSETS_DIRECTORY
from hubbub.services.classifier.training.examples import read_examples
from hubbub.services.classifier.training.fitting import FitOptions, fit_model


def build_paper_model():
    examples = read_examples(RESEARCH_DATA / "nyc-instagram-2012/candidates_top10.csv")
    source = "Real: 1,693 Instagram candidates, labelled by crowd workers for Xie et al. (2013)."
    return fit_model(examples, FitOptions("lr"), "paper", source)


def build_posts_model():
    source = "Real: 1,085 candidates of Dutch tweets, labelled by Pool and de Kleer (2015)."
    return fit_model(read_examples(DUTCH), FitOptions(max_terms=6000), "posts", source)


def build_default_model():
    """Also write the crowd scan's network, whose output the model is calibrated to."""
    _, (network, model) = fit_default_method()
    BUNDLED_NETWORK_PATH.write_text(network.model_dump_json() + "\n")
    return model


BUILDERS = {"paper": build_paper_model, "posts": build_posts_model, "default": build_default_model}

if __name__ == "__main__":
    for name in sys.argv[1:] or BUILDERS:
        BUILDERS[name]().write_file(ASSETS_DIRECTORY / f"{name}.json")
        print(f"Wrote {ASSETS_DIRECTORY / name}.json")
