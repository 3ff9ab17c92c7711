"""Parse the JSON responses of Twitter v1.1 and v2, Instagram and Flickr."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any

from hubbub.cells import METRES_PER_DEGREE
from hubbub.services.collector import reasons
from hubbub.tables.layout import (
    DELETED_ID,
    ROW_ERROR,
    Record,
)

# Flickr's accuracy is a map's zoom level: about 1 for the world, 11 for a city, 16 for a street.
FLICKR_STREET_ZOOM, FLICKR_CITY_ZOOM, CITY_PRECISION_METRES = 15, 11, 5000

# X is renaming its fields from tweet to post, and either name may arrive.
EDIT_HISTORY_KEYS = ("edit_history_tweet_ids", "edit_history_post_ids")


def parse_platform_response(value: Record) -> Iterable[Record] | None:
    """Return the posts in the JSON object `value`, or None if it matches no known platform."""
    try:
        return _dispatch_response(value)
    except (TypeError, ValueError, AttributeError, LookupError):
        return [{ROW_ERROR: "malformed platform reply"}]


def get_nested(value: Any, *path: str) -> Any:
    """Return the value at the key `path` in `value`, or None if a key is missing."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def enclose_points(points: Iterable[Sequence[Any]]) -> Record:
    """Return the centre of the box around (lon, lat) `points`, with its radius as `precision`."""
    lons, lats = zip(*((float(point[0]), float(point[1])) for point in points), strict=True)
    lat, lon = (min(lats) + max(lats)) / 2, (min(lons) + max(lons)) / 2
    radius_degrees = math.hypot(max(lats) - lat, (max(lons) - lon) * math.cos(math.radians(lat)))
    return {"lat": lat, "lon": lon, "precision": round(radius_degrees * METRES_PER_DEGREE)}


def _dispatch_response(value: Record) -> list[Record] | None:
    match value:
        case {"id_str": _, "user": dict(), "created_at": _} if "coordinates" in value:
            return [_parse_tweet_v1(value)]
        case {"data": {"author_id": _, "text": _} as tweet} if _is_tweet_v2(tweet, value):
            return _parse_tweets_v2([tweet], value)
        case {"data": [{"author_id": _, "text": _} as first, *_] as tweets} if _is_tweet_v2(
            first, value
        ):
            return _parse_tweets_v2(tweets, value)
        case {"author_id": _, "text": _, "created_at": _} if _is_tweet_v2(value, {}):
            return _parse_tweets_v2([value], {})
        case {"created_time": _, "user": dict(), "images": dict()}:
            return [_parse_instagram_media(value)]
        case {"photos": {"photo": list(photos)}}:
            return [_parse_flickr_photo(photo) for photo in photos]
        case {"owner": _, "secret": _, "server": _}:
            return [_parse_flickr_photo(value)]
        case {"delete": {"status": dict(status)}}:
            return [{DELETED_ID: status.get("id_str") or status["id"]}]
        case {"data": {"delete": {"tweet": {"id": post_id}} | {"post": {"id": post_id}}}}:
            return [{DELETED_ID: post_id}]
        case {"delete": dict()} | {"limit": dict()} | {"meta": {"result_count": "0"}}:
            return []  # stream control messages and empty pages
    return None


def _is_tweet_v2(tweet: Record, response: Record) -> bool:
    if "lat" in tweet or "latitude" in tweet:
        return False
    v2_keys = {*EDIT_HISTORY_KEYS, "conversation_id", "public_metrics"}
    geo = get_nested(tweet, "geo", "place_id") or get_nested(
        tweet, "geo", "coordinates", "coordinates"
    )
    return bool(geo or v2_keys & set(tweet) or {"includes", "matching_rules"} & set(response))


def _build_post(platform: str, author: Any, location: Record, **fields: Any) -> Record:
    user = f"{platform}:{author}" if author else None
    return {"user": user, **fields, **(location or {ROW_ERROR: reasons.NOT_GEOTAGGED})}


def _build_location(point: Sequence[Any] | None, corners: Sequence[Sequence[Any]]) -> Record:
    """Return `point`, or the centre and radius of `corners`. Both are in (lon, lat) order."""
    if point:
        return {"lat": point[1], "lon": point[0]}
    return enclose_points(corners) if corners else {}


def _build_tweet_post(
    tweet: Record, author: Any, text: str | None, location: Record, twitter_place: Any
) -> Record:
    """Build a post from `tweet`. Its `twitter_place` is a venue only if a point of interest."""
    place_type = get_nested(twitter_place, "place_type")
    tweet_id = tweet.get("id_str") or tweet["id"]
    if place_type not in ("poi", None) and "precision" in location:  # a city's box may be a point
        location = {**location, "precision": location["precision"] or CITY_PRECISION_METRES}
    return _build_post(
        "twitter",
        author,
        location,
        id=tweet_id,
        time=tweet.get("created_at"),
        text=html.unescape(text or ""),
        venue=get_nested(twitter_place, "name") if place_type == "poi" else None,
        url=f"https://x.com/i/status/{tweet_id}",
    )


def _parse_tweet_v1(tweet: Record) -> Record:
    full_tweet, twitter_place = tweet.get("extended_tweet") or tweet, tweet.get("place")
    rings = get_nested(twitter_place, "bounding_box", "coordinates") or [[]]
    location = _build_location(get_nested(tweet, "coordinates", "coordinates"), rings[0])
    author = get_nested(tweet, "user", "id_str") or get_nested(tweet, "user", "id")
    media = get_nested(full_tweet, "entities", "media") or [None]
    post = _build_tweet_post(
        tweet,
        author,
        full_tweet.get("full_text") or full_tweet.get("text"),
        location,
        twitter_place,
    )
    return {**post, "image": get_nested(media[0], "media_url_https")}


def _parse_tweets_v2(tweets: list[Record], response: Record) -> list[Record]:
    places_by_id = {
        twitter_place["id"]: twitter_place
        for twitter_place in get_nested(response, "includes", "places") or ()
    }
    media = {item["media_key"]: item for item in get_nested(response, "includes", "media") or ()}

    def flatten_tweet(tweet: Record) -> Record:
        place_id = get_nested(tweet, "geo", "place_id")
        twitter_place = places_by_id.get(place_id) or tweet.get("geo")  # twarc inlines it
        box = get_nested(twitter_place, "geo", "bbox")
        location = _build_location(
            get_nested(tweet, "geo", "coordinates", "coordinates"), box and (box[:2], box[2:])
        )
        long_form = tweet.get("note_tweet") or tweet.get("note_post")
        text = get_nested(long_form, "text") or tweet.get("text")
        attachment = media.get((get_nested(tweet, "attachments", "media_keys") or [None])[0])
        image = get_nested(attachment, "url") or get_nested(attachment, "preview_image_url")
        return {
            **_build_tweet_post(tweet, tweet.get("author_id"), text, location, twitter_place),
            "image": image,
        }

    return [flatten_tweet(tweet) for tweet in tweets]


def _parse_instagram_media(media: Record) -> Record:
    lat, lon = get_nested(media, "location", "latitude"), get_nested(media, "location", "longitude")
    return _build_post(
        "instagram",
        get_nested(media, "user", "id"),
        {} if lat is None else {"lat": lat, "lon": lon},
        id=media["id"].partition("_")[0],  # the suffix is the author's id
        time=media["created_time"],
        text=get_nested(media, "caption", "text"),
        tags=media.get("tags"),
        venue=get_nested(media, "location", "name"),
        url=media.get("link"),
        image=get_nested(media, "images", "standard_resolution", "url"),
    )


def _parse_flickr_photo(photo: Record) -> Record:
    """Build a post from `photo`, preferring the upload time (UTC, from Flickr's clock)."""
    lat, lon = float(photo.get("latitude") or 0), float(photo.get("longitude") or 0)
    zoom = int(photo.get("accuracy") or 0) or FLICKR_STREET_ZOOM
    precision = (
        0
        if zoom >= FLICKR_STREET_ZOOM
        else CITY_PRECISION_METRES * 2.0 ** (FLICKR_CITY_ZOOM - zoom)
    )
    return _build_post(
        "flickr",
        photo.get("owner"),
        {"lat": lat, "lon": lon, "precision": precision} if lat or lon else {},
        id=photo["id"],
        time=photo.get("dateupload") or photo.get("datetaken"),
        title=photo.get("title"),
        text=html.unescape(get_nested(photo, "description", "_content") or ""),
        tags=(photo.get("tags") or "").split(),
        # the canonical URL has the owner id
        url=f"https://www.flickr.com/photo.gne?id={photo['id']}",
        image=photo.get("url_z") or photo.get("url_m"),
    )
