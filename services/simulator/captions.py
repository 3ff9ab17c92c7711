"""Samples captions and names from the templates in `assets/phrases.toml`."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hubbub.arrays import Floats

Texts = NDArray[np.object_]

PHRASES: dict[str, Any] = tomllib.loads(
    files(__package__).joinpath("assets/phrases.toml").read_text("utf-8")
)
BLANK_SHARE = 0.2
SYLLABLES = "{ba|ko|li|mu|ne|ra|so|ti|vel|zan|dor|fi|gu|pe|sha|wo|lun|mar|ki|ob}"


@cache
def _expand_templates(templates: tuple[str, ...]) -> tuple[Texts, Floats]:
    """Return all expansions of `templates` and a CDF that gives each template equal weight."""
    expansions = [
        list(map("".join, product(*(part.split("|") for part in re.split("[{}]", phrase)))))
        for phrase in templates
    ]
    sizes = np.array([len(variants) for variants in expansions])
    cumulative_weights = np.repeat(1 / sizes, sizes).cumsum()
    texts = np.array([variant for variants in expansions for variant in variants], object)
    return texts, cumulative_weights / cumulative_weights[-1]


def sample_phrases(rng: Generator, templates: list[str], size: int) -> Texts:
    expansions, cdf = _expand_templates(tuple(templates))
    return expansions[cdf.searchsorted(rng.random(size), "right")]


def mix_texts(rng: Generator, share: float, texts: Texts, fallback: Texts | str) -> Texts:
    """Return `texts` in a random `share` of the rows, and `fallback` in the rest."""
    return np.where(rng.random(len(texts)) < share, texts, fallback)


def sample_background_captions(rng: Generator, kind: str, size: int) -> Texts:
    """Return `size` background captions for venues of `kind`."""
    kind_captions = sample_phrases(rng, PHRASES["kinds"][kind]["phrases"], size)
    return mix_texts(
        rng, 0.55, kind_captions, sample_phrases(rng, PHRASES["anywhere"]["phrases"], size)
    )


def replace_placeholder(texts: Texts, placeholder: str, values: Texts | str) -> Texts:
    return np.asarray(np.frompyfunc(str.replace, 3, 1)(texts, placeholder, values))


def add_text_noise(rng: Generator, texts: Texts) -> Texts:
    """Add random phrases, hashtags and rare words to `texts`, and blank `BLANK_SHARE` of them."""
    size = len(texts)
    texts = texts + mix_texts(
        rng, 0.12, ", " + sample_phrases(rng, PHRASES["anywhere"]["phrases"][:4], size), ""
    )
    texts += mix_texts(rng, 0.45, sample_phrases(rng, PHRASES["closers"]["phrases"], size), "")
    for share, suffix in [
        (0.3, sample_phrases(rng, PHRASES["hashtags"]["phrases"], size)),
        (0.15, sample_phrases(rng, PHRASES["hashtags"]["phrases"], size)),
        (0.15, sample_phrases(rng, ["#" + SYLLABLES * 3], size)),
    ]:
        texts += mix_texts(rng, share, " " + suffix, "")
    texts = (
        mix_texts(rng, 0.15, sample_phrases(rng, PHRASES["openers"]["phrases"], size) + " ", "")
        + texts
    )
    capitalised = np.array([text[:1].upper() + text[1:] for text in texts], object)
    return mix_texts(rng, 1 - BLANK_SHARE, mix_texts(rng, 0.6, capitalised, texts), "")
