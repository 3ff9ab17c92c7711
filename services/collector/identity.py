"""Author pseudonyms, and content-derived ids for posts without an id."""

import re
from hashlib import blake2b
from zlib import crc32

import numpy as np
import polars as pl

DEFAULT_SOURCE = "push"
MAX_ID_BYTES = 256
MAX_CACHED_AUTHORS = 1_000_000
GENERATED_ID = re.compile(r"^p\d{12,19}(-u?[0-9a-f]+)?$")
MIN_CACHED_BATCH_SIZE = 2000  # hashing fewer authors is faster than a join with the cache


class Pseudonymiser:
    """A keyed hash of source and author, so that users of different sources are distinct."""

    def __init__(self, key: bytes, source: str) -> None:
        self._keyed_hash = blake2b(f"{source}\0".encode(), key=blake2b(key).digest(), digest_size=8)
        self._cache = pl.DataFrame(schema={"author": pl.String, "user": pl.Int64})

    def __call__(self, authors: pl.Series) -> pl.Series:
        if len(authors) < MIN_CACHED_BATCH_SIZE:
            return self._hash_authors(authors)
        if self._cache.height > MAX_CACHED_AUTHORS:
            self._cache = self._cache.clear()
        users = _look_up_users(authors, self._cache)
        if not users.has_nulls():
            return users
        miss_indices = users.is_null().arg_true()
        new_authors = authors.gather(miss_indices).unique()
        hashed = pl.DataFrame({"author": new_authors, "user": self._hash_authors(new_authors)})
        self._cache = pl.concat([self._cache, hashed])
        return users.scatter(miss_indices, _look_up_users(authors.gather(miss_indices), hashed))

    def _hash_authors(self, authors: pl.Series) -> pl.Series:
        digests = b"".join(map(self._hash_author, authors.cast(pl.Binary).to_list()))
        return pl.Series("user", np.frombuffer(digests, "<i8"))

    def _hash_author(self, author: bytes) -> bytes:
        state = self._keyed_hash.copy()
        state.update(author)
        return state.digest()


def _look_up_users(authors: pl.Series, mapping: pl.DataFrame) -> pl.Series:
    return authors.to_frame("author").join(mapping, "author", "left", maintain_order="left")["user"]


def is_valid_id(text: object) -> bool:
    return (
        isinstance(text, str)
        and 0 < len(text.encode(errors="replace")) <= MAX_ID_BYTES
        and "\0" not in text
    )


def derive_content_ids(posts: pl.DataFrame) -> pl.Series:
    """Derive ids from time, location and content.

    The author is excluded, since an id would otherwise confirm a guessed author. Polars' hashes are
    not used: they change between releases, and tombstones need stable ids.
    """
    coordinates = (
        (posts[name].fill_nan(999) * 1e6).round().cast(pl.Int64) for name in ("lat", "lon")
    )
    content = posts.select(pl.concat_str("venue", "title", "text", "url", "image")).to_series()
    checksums = np.fromiter(map(crc32, content.cast(pl.Binary).to_list()), np.int64, len(content))
    state = np.zeros(posts.height, np.uint64)
    for part in (
        posts["time"].to_numpy(),
        *(degrees.to_numpy() for degrees in coordinates),
        checksums,
    ):
        state = _mix_bits(state + part.view(np.uint64))
    return "p" + pl.Series(state >> 4).cast(pl.String)


def is_generated_id(ids: pl.Expr) -> pl.Expr:
    """Return whether `ids` have the form that `derive_content_ids` and the suffixes give."""
    return ids.str.contains(GENERATED_ID.pattern)


def number_shared_ids() -> pl.Expr:
    """Return `id` with -2, -3 and so on appended where earlier rows have the same generated id."""
    ids = pl.col("id")
    ordinal = ids.cum_count().over("id")
    suffixed = ids + "-" + ordinal.cast(pl.String)
    return pl.when(is_generated_id(ids), ordinal > 1).then(suffixed).otherwise(ids)


def get_content_id(generated_id: str) -> str:
    return generated_id.partition("-")[0]


def derive_user_specific_id(generated_id: str, user: int) -> str:
    """Return an id for `user`'s post, when another user's identical post has `generated_id`.

    The suffix depends on the secret pseudonym and on the post, so it neither confirms a guessed
    author nor links two posts of one author.
    """
    content_id = get_content_id(generated_id)
    return f"{content_id}-u{blake2b(f'{content_id} {user}'.encode(), digest_size=6).hexdigest()}"


def _mix_bits(x: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finaliser: each input bit affects every output bit."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
