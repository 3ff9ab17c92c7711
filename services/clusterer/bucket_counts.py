"""An array of counters that takes memory in proportion to its use."""

import numpy as np

from hubbub.arrays import Ints

MAX_SPARSE_FRACTION = 1 / 32  # of the buckets in use; beyond it, indexing is worth the memory


class BucketCounts:
    """Holds the sorted non-zero buckets and their counts, and later a count for every bucket."""

    def __init__(self, bucket_count: int) -> None:
        self.bucket_count, self.is_dense = bucket_count, False
        # The last entry is a sentinel, so that every search result is a valid index.
        self._buckets, self._counts = np.array([bucket_count]), np.zeros(1, np.int32)

    def __getitem__(self, buckets: Ints) -> Ints:
        if self.is_dense:
            return self._counts[buckets]
        indices = self._buckets.searchsorted(buckets)
        return self._counts[indices] * (self._buckets[indices] == buckets)

    def add_delta(self, buckets: Ints, delta: int) -> None:
        """Add `delta` once for each occurrence of a bucket in `buckets`."""
        if self.is_dense:
            np.add.at(self._counts, buckets, np.int32(delta))
            return
        buckets, occurrences = np.unique(buckets, return_counts=True)
        indices = self._buckets.searchsorted(buckets)
        is_new = self._buckets[indices] != buckets
        self._counts[indices[~is_new]] += delta * occurrences[~is_new]
        counts = np.insert(self._counts, indices[is_new], delta * occurrences[is_new])
        buckets = np.insert(self._buckets, indices[is_new], buckets[is_new])
        is_kept = (counts != 0) | (buckets == self.bucket_count)
        self._buckets, self._counts = buckets[is_kept], counts[is_kept]
        if len(self._buckets) > MAX_SPARSE_FRACTION * self.bucket_count:
            self.is_dense, self._counts = True, np.zeros(self.bucket_count + 1, np.int32)
            self._counts[buckets] = counts
            self._buckets = np.array([self.bucket_count])
