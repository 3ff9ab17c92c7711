from hypothesis import given
from hypothesis import strategies as st

from hubbub.events.posts import Post, build_caption
from hubbub.services.classifier.wide.terms import IndexedPost, hash_post_terms, hash_term

CAPTIONS = st.lists(st.sampled_from(["Fire", "the", "5km", "12", "#Café", "停电了", "@a", "it's"]))


@given(st.lists(st.tuples(st.sampled_from(["", "Pothole Repair"]), CAPTIONS)))
def test_batch_hashes_equal_those_of_each_posts_terms(rows):
    posts = [
        IndexedPost(Post(0, "", 0, 0, 0, text=build_caption(name, " ".join(words), "")), 0, name)
        for name, words in rows
    ]
    expected = {(hash_term(term), index) for index, post in enumerate(posts) for term in post.terms}
    assert set(zip(*hash_post_terms(posts), strict=True)) == expected
