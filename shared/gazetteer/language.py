"""Tokenization of names and texts, driven by the tables in `assets/languages`."""

import html
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

TABLE_DIRECTORY = Path(__file__).parent / "assets" / "languages"
MIN_STREET_FRACTION = 0.1  # of street names with a language's street type, for it to apply

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: one token a character
_TOKEN = re.compile(rf"[^\W_{_UNSPACED}]+(?:['’][^\W\d_]+)?|[{_UNSPACED}&+@/\\×,;:!?()|\n]")
_URL = re.compile(r"https?://\S+")
_HASHTAG = re.compile(r"#(\w+)")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?<!Mc)(?<!Mac)(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])")
_DIACRITICS = re.compile("[\u0300-\u036f'’]")
_SYMBOLS = {"&": "and", "+": "and", "×": "/", "\\": "/"}


@cache
def load_tables() -> dict[str, dict[str, Any]]:
    """Return each language's table by its ISO 639-1 code."""
    paths = sorted(TABLE_DIRECTORY.glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in paths}


def fold_word(word: str) -> str:
    """Return `word` without case, diacritics or apostrophes."""
    return _DIACRITICS.sub("", unicodedata.normalize("NFKD", word.casefold()))


def split_words(text: str) -> list[str]:
    """Return the words and separators of `text` with their case. Periods and hyphens are spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if "://" in text:
        text = _URL.sub(" ", text)
    return _TOKEN.findall(html.unescape(text))


def split_hashtags(text: str) -> str:
    """Return `text` with "#MainAnd12th" as "Main And 12th"."""
    return _HASHTAG.sub(lambda match: f" {_WORD_BOUNDARY.sub(' ', match[1])}", text)


def detect_languages(street_names: Sequence[str]) -> list[str]:
    """Return English, and the languages whose street types occur in `street_names`."""
    names = [[fold_word(word) for word in split_words(name)] for name in street_names]
    codes = ["en"]
    for code, table in load_tables().items():
        types = {fold_word(entry.split()[0]) for entry in table.get("street_types", ())}
        suffixes = tuple(fold_word(entry.split()[0]) for entry in table.get("street_suffixes", ()))
        match_count = sum(
            any(word in types or word.endswith(suffixes) for word in words) for words in names
        )
        if code != "en" and match_count > MIN_STREET_FRACTION * len(names):
            codes.append(code)
    return codes


class Vocabulary:
    """The merged tables of some languages. A token is a folded word in its canonical spelling."""

    def __init__(self, codes: Sequence[str]) -> None:
        self._tables = [load_tables()[code] for code in codes]
        self._spellings = dict(_SYMBOLS)
        for key in ("street_types", "directions", "spellings"):
            for spellings in self._iter_entries(key):
                known = (self._spellings[word] for word in spellings if word in self._spellings)
                self._spellings |= dict.fromkeys(spellings, next(known, spellings[0]))
        self._suffixes = [
            # The abbreviation is canonical, as languages share it: "str" is "straße" or "straat".
            (spelling, abbreviation)
            for *spellings, abbreviation in self._iter_entries("street_suffixes")
            for spelling in spellings
        ]
        self._suffixes += [
            (fold_word(ending), fold_word(suffix))
            for table in self._tables
            for suffix, endings in table.get("inflections", {}).items()
            for ending in endings.split()
        ]
        ordinal_suffixes = "|".join(word for (word,) in self._iter_entries("ordinal_suffixes"))
        self._ordinal = re.compile(rf"(\d+)(?:{ordinal_suffixes})")
        self.get_token = lru_cache(200_000)(self._compute_token)

        self.street_types = self._get_tokens("street_types")
        self.directions = self._get_tokens("directions")
        self.articles = self._get_tokens("articles")
        self.venue_prepositions = self._get_tokens("venue_prepositions")
        self.prepositions = self._get_tokens("prepositions") | self.venue_prepositions
        self.landform_words = self._get_tokens("landform_words")
        self.street_prepositions = self._get_tokens("street_prepositions")
        self.connectors = self._get_tokens("connectors")
        self.fillers = self._get_tokens("fillers") | self.directions | self.articles
        self.range_words = self._get_tokens("range_words")
        self.block_words = self._get_tokens("block_words")
        self.count_words = self._get_tokens("count_words")
        self.venue_words = self._get_tokens("venue_words")
        self.station_words = self._get_tokens("station_words")
        self.has_trailing_numbers = any(table.get("trailing_numbers") for table in self._tables)
        self.has_leading_types = any(table.get("leading_types") for table in self._tables)
        self.tens = {
            word: number for table in self._tables for word, number in table.get("tens", {}).items()
        }
        self.regions = {
            code: fold_word(name)
            for table in self._tables
            for code, name in table.get("regions", {}).items()
        }

    def tokenize_name(self, name: str) -> list[str]:
        """Return the tokens of `name`, without brackets or other separators."""
        tokens = map(self.get_token, split_words(name))
        return [token for token in tokens if token[:1].isalnum()]

    def join_numerals(self, words: list[str], tokens: list[str]) -> None:
        """Replace "twenty first" with one word and the token "21", in place."""
        for index in reversed(range(len(tokens) - 1)):
            tens, units = tokens[index : index + 2]
            if tens in self.tens and len(units) == 1 and units in "123456789":
                words[index : index + 2] = [words[index] + words[index + 1]]
                tokens[index : index + 2] = [str(self.tens[tens] + int(units))]

    def _compute_token(self, word: str) -> str:
        token = fold_word(word)
        if token in self._spellings:
            return self._spellings[token]
        if ordinal := self._ordinal.fullmatch(token):
            return ordinal[1]
        for suffix, canonical_suffix in self._suffixes:
            if token.endswith(suffix):
                return token.removesuffix(suffix) + canonical_suffix
        return token

    def _iter_entries(self, key: str) -> Iterable[list[str]]:
        return (fold_word(entry).split() for table in self._tables for entry in table.get(key, ()))

    def _get_tokens(self, key: str) -> frozenset[str]:
        return frozenset(self.get_token(word) for e in self._iter_entries(key) for word in e)
