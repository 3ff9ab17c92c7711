"""Reduces the posts of a burst to independent reports."""

from collections.abc import Iterable, Sequence

from hubbub.services.classifier.wide.terms import IndexedPost
from hubbub.times import MINUTE

POINTS_PER_DEGREE = 1000  # about 100 m apart
MIN_COPY_TERMS = 6  # shorter captions are equal by chance
MIN_TEMPLATE_TERMS = 4
MIN_TEMPLATE_SIMILARITY = 0.5  # Jaccard index of two captions' terms
MIN_TEMPLATE_GAP_SECONDS = 5 * MINUTE
MAX_COMPARED_POSTS = 4


def select_independent_posts(posts: Iterable[IndexedPost]) -> list[IndexedPost]:
    """Return the posts that share no user, point or long caption with an earlier one.

    A city-level point, a prolific account and a copied message therefore each count once.
    """
    selected: list[IndexedPost] = []
    seen: set[object] = set()
    for indexed in posts:
        post = indexed.post
        point = round(post.lat * POINTS_PER_DEGREE), round(post.lon * POINTS_PER_DEGREE)
        if post.user in seen or point in seen:
            continue
        keys = [post.user, point]
        if not indexed.request_type and len(terms := indexed.terms) >= MIN_COPY_TERMS:
            keys.append(frozenset(terms))
        if seen.isdisjoint(keys):
            seen.update(keys)
            selected.append(indexed)
    return selected


def repeats_template(indexed: IndexedPost, user_posts: Sequence[IndexedPost]) -> bool:
    """Return whether `indexed` repeats the template of an earlier one of its `user_posts`."""
    if len(user_posts) < 2:
        return False
    terms, last_time = set(indexed.terms), indexed.post.time - MIN_TEMPLATE_GAP_SECONDS
    earlier = [other for other in user_posts if other.post.time <= last_time]
    return any(
        len(terms.intersection(other))
        >= max(MIN_TEMPLATE_TERMS, MIN_TEMPLATE_SIMILARITY * len(terms.union(other)))
        for other in (other.terms for other in earlier[-MAX_COMPARED_POSTS:])
    )
