import numpy as np

from hubbub.services.clusterer.bucket_counts import BucketCounts

BUCKET_COUNT = 4096


def test_counts_equal_those_of_a_plain_array_when_sparse_and_when_dense():
    rng, counts = np.random.default_rng(0), BucketCounts(BUCKET_COUNT)
    expected, dense_flags = np.zeros(BUCKET_COUNT, int), set()
    for _ in range(200):
        buckets = rng.zipf(1.3, rng.integers(10)) * 37 % BUCKET_COUNT
        delta = int(rng.choice([-1, 1]))
        counts.add_delta(buckets, delta)
        np.add.at(expected, buckets, delta)
        assert np.array_equal(counts[np.arange(BUCKET_COUNT)], expected)
        dense_flags.add(counts.is_dense)
    assert dense_flags == {False, True}


def test_counts_stay_sparse_while_buckets_return_to_zero():
    counts = BucketCounts(BUCKET_COUNT)
    for buckets in np.arange(BUCKET_COUNT).reshape(-1, 64):
        counts.add_delta(buckets, 1)
        counts.add_delta(buckets, -1)
    assert not counts.is_dense
