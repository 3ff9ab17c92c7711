from hubbub.services.classifier.features.background import MAX_UNUSED_SECONDS, SampleCache


def test_cache_evicts_only_the_samples_that_are_unused():
    cache = SampleCache()
    for key, tick in (("used", 0), ("unused", 0), ("used", 100)):
        cache.get_or_create(key, tick, lambda: "first")
    cache.evict_samples(tick := MAX_UNUSED_SECONDS + 100)
    assert cache.get_or_create("used", tick, lambda: "second") == "first"
    assert cache.get_or_create("unused", tick, lambda: "second") == "second"
