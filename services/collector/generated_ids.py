"""Gives a post with a generated id the same id at every arrival.

Identical posts of several users share a content id. A file numbers them in row order (`ID`,
`ID-2`), so another order or subset of the rows gives a post another number.
"""

from collections.abc import Callable, Collection
from itertools import count

import polars as pl

from hubbub.services.collector.identity import (
    derive_user_specific_id,
    get_content_id,
    is_generated_id,
)
from hubbub.services.collector.pending import VersionsById

NUMBERS_PER_LOOKUP = 8
OWNED_SUFFIX = "-owned"

_GENERATED_ID_INDICES = is_generated_id(pl.col("id")).arg_true()

GetVersions = Callable[[Collection[str]], VersionsById]


def list_extra_tombstones(deleted: VersionsById) -> list[str]:
    """Return the ids to delete along with the generated ids of `deleted`.

    They suppress each post under any number, and record that its id's tombstone is for it alone.
    """
    return [
        extra_id
        for post_id, versions in deleted.items()
        for user, _, _ in versions
        for extra_id in (derive_user_specific_id(post_id, user), post_id + OWNED_SUFFIX)
    ]


def resolve_generated_ids(
    posts: pl.DataFrame,
    known: VersionsById,
    get_versions: GetVersions,
    find_deleted_ids: Callable[[Collection[str]], set[str]],
) -> pl.Series | None:
    """Return the ids of `posts` as the area knows them, or None if none changes.

    `known` has the versions of the ids of `posts`. A deleted post gets its user-specific id, which
    has a tombstone, and so does a new post whose id belongs, or belonged, to another user.
    """
    ids, users = posts["id"], posts["user"]
    indices = posts.select(_GENERATED_ID_INDICES).to_series()
    if indices.is_empty():
        return None
    owners: dict[str, int | None] = {
        post_id: versions[0][0] for post_id, versions in known.items() if versions
    }
    rows = [
        (index, post_id, user, derive_user_specific_id(post_id, user))
        for index, post_id, user in zip(indices, ids[indices], users[indices], strict=True)
        if all(owner != user for owner, _, _ in known.get(post_id, ()))
    ]
    deleted_ids = find_deleted_ids([i for row in rows for i in (row[1] + OWNED_SUFFIX, row[3])])
    owners |= {row[1]: None for row in rows if row[1] + OWNED_SUFFIX in deleted_ids}
    shared_rows = [row for row in rows if row[1] in owners or row[1] != get_content_id(row[1])]
    related = get_versions([row[3] for row in shared_rows]) | known
    related |= _read_numbered_posts({get_content_id(row[1]) for row in shared_rows}, get_versions)
    existing_ids = {
        (get_content_id(post_id), user): post_id
        for post_id, versions in related.items()
        for user, _, _ in versions
    }
    new_ids = {}
    for index, post_id, user, specific_id in rows:
        if specific_id in deleted_ids:
            new_ids[index] = specific_id
        elif existing_id := existing_ids.get((get_content_id(post_id), user)):
            new_ids[index] = existing_id
        elif owners.setdefault(post_id, user) != user:
            new_ids[index] = specific_id
    return ids.clone().scatter(list(new_ids), list(new_ids.values())) if new_ids else None


def _read_numbered_posts(content_ids: set[str], get_versions: GetVersions) -> VersionsById:
    """Return the versions of `content_ids`, with every number that a file has given them."""
    versions = get_versions(content_ids)
    for start in count(2, NUMBERS_PER_LOOKUP):
        numbers = range(start, start + NUMBERS_PER_LOOKUP)
        found = get_versions([f"{post_id}-{n}" for post_id in content_ids for n in numbers])
        versions |= found
        if not (content_ids := set(map(get_content_id, found))):
            break
    return versions
