"""Locates a text from the place names in it."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Literal, NamedTuple

import shapely

from hubbub.gazetteer import kinds
from hubbub.gazetteer.circles import Circle, enclose_circles, get_feature_circles
from hubbub.gazetteer.index import Gazetteer
from hubbub.gazetteer.language import fold_word, split_hashtags, split_words
from hubbub.gazetteer.mentions import AliasForm, Mention, MentionFinder, remove_nested_mentions
from hubbub.gazetteer.streets import ParsedText, StreetResolver

Scope = Literal["local", "worldwide"]

MAX_TEXT_LENGTH = 2000  # characters; the rest is ignored
MIN_STREET_RADIUS_METRES = 600  # a street alone never identifies a block, or a default cell
MAX_STREET_DISTANCE_METRES = 80  # from a venue to the street that it is "on"
_KINDS_BY_SPECIFICITY = (
    kinds.LANDMARK_KINDS + kinds.MINOR_KINDS,
    kinds.STREET_KINDS,
    ("neighbourhood",),
    ("city",),
)


class Location(NamedTuple):
    lat: float
    lon: float
    precision: int  # the uncertainty radius in metres
    place_name: str


class Geoparser:
    """`local` scope assumes that a text is about the area; `worldwide` requires evidence of it.

    `area_keywords` are further names of the area that count as evidence, such as "yvr".
    """

    def __init__(
        self, gazetteer: Gazetteer, scope: Scope = "local", area_keywords: Iterable[str] = ()
    ) -> None:
        self._gazetteer, self._vocabulary, self._scope = gazetteer, gazetteer.vocabulary, scope
        self._finder, self._resolver = MentionFinder(gazetteer), StreetResolver(gazetteer)
        self._keywords = [
            f" {' '.join(tokens)} "
            for tokens in map(self._vocabulary.tokenize_name, area_keywords)
            if tokens
        ]
        self._get_circles = lru_cache(50_000)(self._compute_circles)
        self._get_geometry = lru_cache(2000)(gazetteer.get_geometry)

    def locate_text(self, text: str, is_address: bool = False) -> Location | None:
        """Return the location that `text` names, or None.

        With `is_address`, `text` is known to name a location, so common words need no context.
        """
        parsed = self._parse_text(text[:MAX_TEXT_LENGTH], is_address)
        all_streets, all_venues = self._finder.find_mentions(parsed.tokens)
        if not all_streets and not all_venues:
            return None
        has_evidence = self._scope == "local" or self._has_area_evidence(parsed, all_venues)
        if not has_evidence and all(m.referents.kind != "neighbourhood" for m in all_venues):
            return None
        blocks, mentions = self._resolve_mentions(parsed, all_streets, all_venues)
        if not (circle := self._select_circle(blocks, mentions)):
            return None
        if not has_evidence and not self._is_corroborated(circle, blocks, mentions):
            return None
        lat, lon = self._gazetteer.to_degrees(circle.x, circle.y)
        return Location(round(lat, 6), round(lon, 6), round(circle.radius), circle.name)

    def locate_post(self, text: str, address: str = "") -> Location | None:
        """Return the more precise of the locations that `address` and `text` name."""
        from_address = self.locate_text(address, is_address=True) if address else None
        if from_address and from_address.precision < MIN_STREET_RADIUS_METRES:
            return from_address
        from_text = self.locate_text(text) if text else None
        if from_address and from_text:
            return min(from_address, from_text, key=lambda location: location.precision)
        return from_address or from_text

    def _parse_text(self, text: str, is_address: bool) -> ParsedText:
        words = split_words(split_hashtags(text) if "#" in text else text)
        tokens = list(map(self._vocabulary.get_token, words))
        if not self._vocabulary.tens.keys().isdisjoint(tokens):
            self._vocabulary.join_numerals(words, tokens)
        return ParsedText(text, words, tokens, is_address)

    def _resolve_mentions(
        self, text: ParsedText, all_streets: list[Mention], all_venues: list[Mention]
    ) -> tuple[list[list[Circle]], list[Mention]]:
        """Return the candidates of each intersection or address, and the other valid mentions."""
        streets = remove_nested_mentions(all_streets)
        street_starts = [
            street.start
            for street in (streets if all_venues else ())
            if text.tokens[street.start - 1] in self._vocabulary.street_prepositions
            and self._resolver.is_specific(text, street)
        ]
        venues = [v for v in all_venues if self._is_venue_reference(text, v, street_starts)]
        matches = list(self._resolver.match_intersections(text, streets, all_streets))
        mentions = []
        for mention in remove_nested_mentions(venues + streets):
            if matches and any(m.start <= mention.start and mention.end <= m.end for m in matches):
                continue
            if mention.referents.kind not in kinds.STREET_KINDS:
                mentions.append(mention)
            elif (address := self._resolver.match_address(text, mention)) and address.circles:
                matches.append(address)
            elif address or self._is_street_reference(text, mention):
                mentions.append(mention)
        # The ends of a range are parallel streets, and only the range counts.
        return [match.circles for match in remove_nested_mentions(matches)], mentions

    def _get_preceding_token(self, text: ParsedText, mention: Mention) -> str:
        """Return the token before `mention` and its article, or "" at the start of the text."""
        index = mention.start - 1
        if index > 0 and text.tokens[index] in self._vocabulary.articles:
            index -= 1
        return text.tokens[index] if index >= 0 else ""

    def _is_street_reference(self, text: ParsedText, street: Mention) -> bool:
        if street.referents.form == AliasForm.DISTINCT:
            return True
        if not self._resolver.is_specific(text, street) or text.tokens[street.start].isdigit():
            return False
        if self._resolver.has_other_type(text, street):
            return False
        if street.referents.form == AliasForm.COMMON and not text.is_address:
            is_path = street.referents.kind == "path"
            if is_path or self._precedes_name(text, street):
                return False
        preposition = text.tokens[street.start - 1] if street.start else ""
        return text.is_address or preposition in self._vocabulary.street_prepositions

    def _is_venue_reference(
        self, text: ParsedText, venue: Mention, street_starts: Collection[int] = ()
    ) -> bool:
        _, form, kind = venue.referents
        if self._resolver.has_other_type(text, venue) or (
            kind == "city" and self._is_namesake(text, venue)
        ):
            return False
        is_minor, is_phrase = kind in kinds.MINOR_KINDS, venue.end - venue.start > 1
        if text.is_address or (form == AliasForm.DISTINCT and not is_minor):
            return True
        preposition = self._get_preceding_token(text, venue)
        has_preposition = preposition in self._vocabulary.prepositions
        if kind == "city":
            is_hashtag = f"#{text.words[venue.start]}" in text.original
            return text.is_capitalised(venue) or has_preposition or is_hashtag or preposition == ","
        if form == AliasForm.COMMON and not is_phrase and self._precedes_name(text, venue):
            return False
        if is_minor:
            is_name = form == AliasForm.DISTINCT or text.is_capitalised(venue)
            is_on_street = form == AliasForm.DISTINCT and venue.end + 1 in street_starts
            return is_on_street or (is_name and preposition in self._vocabulary.venue_prepositions)
        if form == AliasForm.GENERIC:
            return has_preposition
        return has_preposition + is_phrase + text.is_capitalised(venue) >= 2

    def _precedes_name(self, text: ParsedText, mention: Mention) -> bool:
        """Return whether a capitalised word or a number follows: "Rio Grande", "Terminal 3"."""
        return any(w.istitle() or w.isdigit() for w in text.words[mention.end : mention.end + 1])

    def _is_namesake(self, text: ParsedText, city: Mention) -> bool:
        """Return whether another region follows `city`, as in "Vancouver, WA"."""
        words = text.words[city.end : city.end + 3]
        has_comma = words[:1] == [","]
        if not (words := words[has_comma:]):
            return False
        regions = self._vocabulary.regions
        region = (
            regions.get(words[0]) if has_comma or not text.words[city.start].isupper() else None
        )
        names = (fold_word(words[0]), fold_word(" ".join(words[:2])))
        region = region or next((name for name in names if name in regions.values()), None)
        own_regions = self._gazetteer.regions
        return bool(region and own_regions and region not in own_regions)

    def _has_area_evidence(self, text: ParsedText, venues: Sequence[Mention]) -> bool:
        if any(m.referents.kind == "city" and self._is_venue_reference(text, m) for m in venues):
            return True
        phrase = f" {' '.join(text.tokens)} " if self._keywords else ""
        return any(keyword in phrase for keyword in self._keywords)

    def _is_corroborated(
        self, circle: Circle, blocks: list[list[Circle]], mentions: list[Mention]
    ) -> bool:
        """Return whether the text names an intersection or landmark and its neighbourhood."""
        return (
            bool(blocks) or any(m.referents.kind in kinds.LANDMARK_KINDS for m in mentions)
        ) and (
            any(
                circle.radius < district.radius
                and circle.get_distance(district) < 2 * district.radius
                for mention in mentions
                if mention.referents.kind == "neighbourhood"
                for district in self._get_circles(mention.referents.features)
            )
        )

    def _compute_circles(self, features: tuple[int, ...]) -> list[Circle]:
        circles = get_feature_circles(self._gazetteer, features)
        if self._gazetteer.get_kind(features[0]) not in kinds.STREET_KINDS:
            return circles
        circles.sort(key=lambda circle: -circle.radius)  # the longest street names the result
        return [c._replace(radius=max(c.radius, MIN_STREET_RADIUS_METRES)) for c in circles]

    def _select_circle(self, blocks: list[list[Circle]], mentions: list[Mention]) -> Circle | None:
        """Return a circle that covers every reading of the most specific references."""
        best = self._merge_references(blocks, mentions) if blocks else None
        for group in _KINDS_BY_SPECIFICITY:
            if not mentions or (best and best.radius < MIN_STREET_RADIUS_METRES):
                break
            if selected := [m.referents.features for m in mentions if m.referents.kind in group]:
                mentions = [m for m in mentions if m.referents.kind not in group]
                circle = self._merge_references(list(map(self._get_circles, selected)), mentions)
                # "Main Street in Mount Pleasant" is in the neighbourhood.
                is_inside = best and circle.get_distance(best) < best.radius > 2 * circle.radius
                best = circle if not best or is_inside else best
        return best

    def _merge_references(self, references: list[list[Circle]], context: list[Mention]) -> Circle:
        circles = [enclose_circles(self._filter_candidates(r, context)) for r in references]
        if len(circles) == 1:
            return circles[0]
        # "The aquarium in Stanley Park" is at the aquarium.
        innermost = [
            outer
            for outer in circles
            if not any(
                2 * inner.radius < outer.radius and inner.get_distance(outer) < outer.radius
                for inner in circles
            )
        ]
        return enclose_circles(innermost)

    def _filter_candidates(self, candidates: list[Circle], context: list[Mention]) -> list[Circle]:
        """Return the `candidates` that agree with `context`, as in "the Safeway on Davie"."""
        for mention in context if len(candidates) > 1 else ():
            features = mention.referents.features
            if mention.referents.kind in kinds.STREET_KINDS:
                points = shapely.points([candidate[:2] for candidate in candidates])
                lines = [[self._get_geometry(feature)] for feature in features]
                is_near = shapely.dwithin(lines, points, MAX_STREET_DISTANCE_METRES).any(axis=0)
            else:
                regions = self._get_circles(features)
                is_near = [any(c.get_distance(r) < r.radius for r in regions) for c in candidates]
            candidates = list(compress(candidates, is_near)) or candidates
        return candidates
