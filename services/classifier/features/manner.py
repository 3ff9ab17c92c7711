"""Writing-style features and terms, computed from a candidate's posts alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, combinations
from math import log, log1p
from statistics import fmean

from hubbub import text
from hubbub.events.kinds import CATEGORIES, count_category_users
from hubbub.events.posts import MAX_CAPTION_LENGTH, Post, sample_evenly

NAMES = (
    *("crowd", "posts_a_user", "duration", "agreement", "common_words", "common_hashtag"),
    *("hashtag_users", "replies", "links", "hashtagged", "mentioning", "digits"),
    *(f"{category}_words" for category in CATEGORIES),
)
MAX_SAMPLED_POSTS = 300
MAX_COMPARED_USERS = 12
GRAM_LENGTHS = (3, 4, 5)  # characters
DIGIT_MASK = str.maketrans("123456789", "0" * 9)  # so that every score is "0-0"


def compute_manner_features(posts: Sequence[Post]) -> dict[str, float]:
    posts = sample_evenly(posts, MAX_SAMPLED_POSTS)
    words, tags = (
        _group_terms_by_user(posts, text.tokenize_text),
        _group_terms_by_user(posts, text.extract_hashtags),
    )
    user_count, other_count = len(words), max(len(words) - 1, 1)
    word_repeats = sum(map(len, words)) - len(set().union(*words))
    tag_repeats = max(Counter(chain.from_iterable(tags)).values(), default=1) - 1
    pairs = combinations(sample_evenly(words, MAX_COMPARED_USERS), 2)
    captions, category_users = [post.text for post in posts], count_category_users(posts)
    return {
        "crowd": log(user_count),
        "posts_a_user": log(len(posts) / user_count),
        "duration": log1p((posts[-1].time - posts[0].time) / 60),
        "agreement": fmean([len(a & b) / max(min(len(a), len(b)), 1) for a, b in pairs] or [0]),
        "common_words": log1p(word_repeats / other_count),
        "common_hashtag": tag_repeats / other_count,
        "hashtag_users": log1p(tag_repeats),
        "replies": fmean(caption.startswith("@") for caption in captions),
        "links": fmean("http" in caption for caption in captions),
        "hashtagged": fmean("#" in caption for caption in captions),
        "mentioning": fmean("@" in caption for caption in captions),
        "digits": fmean(
            sum(map(str.isdigit, c)) / (len(c) + 1) for c in map(text.strip_markup, captions)
        ),
        **{f"{name}_words": category_users[name] / user_count for name in CATEGORIES},
    }


def count_word_terms(posts: Sequence[Post]) -> Counter[str]:
    """The paper's text baseline: all captions as one document."""
    return Counter(
        word for post in sample_evenly(posts, MAX_SAMPLED_POSTS) for word in post.distinct_words
    )


def count_gram_terms(posts: Sequence[Post]) -> Counter[str]:
    """The number of users behind each word and part of a word. Parts catch compounds."""
    terms_by_user = _group_terms_by_user(sample_evenly(posts, MAX_SAMPLED_POSTS), _extract_grams)
    return Counter(chain.from_iterable(terms_by_user))


def _extract_grams(caption: str) -> Iterable[str]:
    chunks = text.fold_text(text.strip_markup(caption)).translate(DIGIT_MASK).split()
    words = [f"={word}=" for word in text.tokenize_text(caption, keep_stop_words=True)]
    return chain(words, *map(_get_chunk_grams, chunks))


@lru_cache(1 << 12)
def _get_chunk_grams(chunk: str) -> tuple[str, ...]:
    padded = f" {chunk} "
    return tuple(padded[i : i + n] for n in GRAM_LENGTHS for i in range(len(padded) - n + 1))


def _group_terms_by_user(
    posts: Sequence[Post], extract_terms: Callable[[str], Iterable[str]]
) -> list[set[str]]:
    terms_by_user: dict[int, set[str]] = {}
    for post in posts:
        terms_by_user.setdefault(post.user, set()).update(
            extract_terms(post.text[:MAX_CAPTION_LENGTH])
        )
    return list(terms_by_user.values())
