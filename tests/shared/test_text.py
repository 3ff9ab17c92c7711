import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.text import extract_hashtags, fold_text, strip_markup, tokenize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FIRE at the #Knicks game!! https://t.co/x @bob", ["fire", "knicks", "game"]),
        ("Macy’s parade &amp; floats", ["macy", "parade", "floats"]),
        ("Grote brand in de Kerkstraat", ["grote", "brand", "kerkstraat"]),
        ("合肥的演唱会[送花花]", ["合肥", "演唱", "唱会"]),
        ("ＬＩＶＥ音乐节", ["live", "音乐", "乐节"]),
        ("火 🔥", ["火"]),
        ("दिल्ली में आग", ["दिल्ली", "आग"]),
        ("Пожар на Тверской", ["пожар", "тверской"]),
        ("ไฟไหม้", ["ไฟ", "ฟไ", "ไห", "หม", "ม้"]),
        ("❤️ !!!", []),
    ],
)
def test_tokenize_text_handles_each_script(text, expected):
    assert tokenize_text(text) == expected


def test_keep_stop_words_retains_stop_words():
    assert tokenize_text("The Who", keep_stop_words=True) == ["the", "who"]


def test_extract_hashtags_handles_open_and_closed_forms():
    assert extract_hashtags("#NYC#Fire no. #1 http://a.b/#c") == ["nyc", "fire"]
    assert extract_hashtags("#合肥音乐节#太棒") == ["合肥音乐节"]


def test_strip_markup_removes_mentions_and_urls():
    assert strip_markup("with @ann\nat https://example.org/ann now") == "with at now"


@given(st.text("合肥演唱会音乐节", min_size=2), st.text("天鹅湖的 a"), st.text("天鹅湖的 a"))
def test_chinese_phrase_tokens_are_subset_of_containing_text(phrase, prefix, suffix):
    assert set(tokenize_text(phrase)) <= set(tokenize_text(prefix + phrase + suffix))


@given(st.text())
def test_tokens_are_nonempty_and_have_no_whitespace(text):
    assert all(word.split() == [word] for word in tokenize_text(text))


@given(st.text() | st.text("e\u0301\u0323가\u1100\u1161ｶﾞ，É"))
def test_fold_text_equals_nfkc_with_case_folding(text):
    assert fold_text(text) == unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
