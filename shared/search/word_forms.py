"""The inflected forms of a query word: English ones, and Dutch and German plurals in -en.

Queries are expanded and documents are not stemmed, so a change of the rules needs no migration.
In `assets/word_forms.json`, a paradigm's `suffixes` form a group for each stem that matches its
pattern, and "+" repeats the stem's last letter. No paradigm applies to `invariant_words`.
"""

import json
import re
from importlib.resources import files

_RULES = json.loads(files("hubbub.search").joinpath("assets/word_forms.json").read_bytes())
IGNORED_WORDS = frozenset(_RULES["ignored_words"])
_INVARIANT_WORDS = frozenset(_RULES["invariant_words"])
_PARADIGMS = [(re.compile(entry["stem"]), entry["suffixes"]) for entry in _RULES["paradigms"]]


def list_word_forms(word: str) -> list[str]:
    """Return the sorted forms of the token `word`, including itself. Some are not real words."""
    regular_forms: set[str] = set()
    for stem_pattern, suffixes in _PARADIGMS:
        for suffix in suffixes:
            stem = word[: max(len(word) - len(suffix), 0)]
            if stem and _add_suffix(stem, suffix) == word and stem_pattern.match(stem):
                regular_forms.update(_add_suffix(stem, other) for other in suffixes)
    forms = set() if word in _INVARIANT_WORDS else regular_forms - _INVARIANT_WORDS
    irregular_groups = (group for group in _RULES["irregular_forms"] if word in group)
    return sorted(forms.union([word], *irregular_groups))


def _add_suffix(stem: str, suffix: str) -> str:
    return stem + suffix.replace("+", stem[-1])
