"""Matches text against a bundled file of labelled keywords in many languages."""

import tomllib
from collections import defaultdict
from collections.abc import Container
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

import regex

from hubbub import text
from hubbub.events.posts import MAX_CAPTION_LENGTH, get_distinct_words

ASSETS_DIRECTORY = Path(__file__).parent / "assets"
IGNORED = "ignored"  # the label of keywords that suppress the keywords inside them
MIN_AFFIX_LENGTH = 5  # for a keyword to match as a prefix or suffix of a compound or hashtag
MAX_AFFIX_LENGTH = 16
MIN_REMAINDER_LENGTH = 3  # of a compound without its affix
ARABIC_ARTICLE = "ال"

_CAMEL_CASE_TAG = regex.compile(r"#(\w*\p{Ll}\p{Lu}\w*)")
_WORD_START = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")
_HANGUL = regex.compile(r"\p{Hangul}")


class Lexicon:
    def __init__(self, file_name: str) -> None:
        tables = tomllib.loads((ASSETS_DIRECTORY / file_name).read_text("utf-8"))
        self._word_labels: dict[str, str] = {}
        self._unspaced_labels: dict[str, str] = {}
        # By the phrase's last word that is not a stop word.
        self._phrase_labels: dict[str, dict[str, str]] = defaultdict(dict)
        for label, languages in tables.items():
            for keyword in text.fold_text(" ".join(languages.values())).split():
                if text.is_unspaced(keyword):
                    self._unspaced_labels[keyword] = label
                elif "_" in keyword:
                    phrase = keyword.replace("_", " ")
                    self._phrase_labels[get_distinct_words(phrase)[-1]][f" {phrase} "] = label
                else:
                    self._word_labels[keyword] = label
        self._get_word_label = lru_cache(1 << 14)(self._find_word_label)

    def has_word(self, word: str) -> bool:
        return word in self._word_labels

    def get_words(self, labels: Container[str]) -> list[str]:
        """Return the keywords, apart from phrases, that have one of `labels`."""
        items = (self._word_labels | self._unspaced_labels).items()
        return [word for word, label in items if label in labels]

    def match_labels(self, caption: str) -> frozenset[str]:
        """Return the labels of the keywords in `caption`. A phrase overrides its words."""
        words = get_distinct_words(caption)
        if "#" in caption:  # "#HighParkFire" has the word "fire"
            tags = " ".join(_CAMEL_CASE_TAG.findall(caption[:MAX_CAPTION_LENGTH]))
            words += get_distinct_words(_WORD_START.sub(" ", tags))
        labels, phrase_words = set(), set()
        if phrase_ends := self._phrase_labels.keys() & words:
            tokens = text.tokenize_text(caption[:MAX_CAPTION_LENGTH], keep_stop_words=True)
            padded = f" {' '.join(tokens)} "
            for phrase_end in phrase_ends:
                for phrase, label in self._phrase_labels[phrase_end].items():
                    if phrase in padded:
                        labels.add(label)
                        phrase_words.update(phrase.split())
        labels.update(map(self._get_word_label, filterfalse(phrase_words.__contains__, words)))
        if not caption.isascii() and any(map(text.is_unspaced, words)):
            labels.update(self._match_unspaced(text.fold_text(caption[:MAX_CAPTION_LENGTH])))
        return frozenset(labels - {"", IGNORED})

    def _match_unspaced(self, caption: str) -> list[str]:
        keywords = [keyword for keyword in self._unspaced_labels if keyword in caption]
        return [
            self._unspaced_labels[keyword]
            for keyword in keywords
            if not any(keyword in other for other in keywords if other != keyword)
        ]

    def _find_word_label(self, word: str) -> str:
        """Return the label of `word` or else of its longest affix, or "" if there is none."""
        if len(word) <= 2:  # such as a character bigram: it has no affix
            return self._word_labels.get(word, "")
        max_size = min(len(word) - MIN_REMAINDER_LENGTH, MAX_AFFIX_LENGTH)
        sizes = range(max_size, MIN_AFFIX_LENGTH - 1, -1)
        affixes = (part for size in sizes for part in (word[-size:], word[:size]))
        forms = (word, word.removesuffix("s"), word.removeprefix(ARABIC_ARTICLE), *affixes)
        if _HANGUL.match(word):  # Korean appends particles to a noun
            forms = tuple(word[:size] for size in range(len(word), 1, -1))
        return next((self._word_labels[form] for form in forms if form in self._word_labels), "")
