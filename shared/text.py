"""Language-independent tokenization of post text.

Scripts without word spacing (such as Chinese, Japanese and Thai) yield overlapping character
bigrams. This needs no dictionary, so it handles new names, and the tokens of a phrase are always a
subset of the tokens of any text that contains it.
"""

import html
import operator
import unicodedata
import zlib

import regex

# A post's language is unknown, so the union of the lists applies. Each list omits words that are
# informative in another language, such as German "war" and French "mort".
_STOP_WORDS_BY_LANGUAGE = {
    "en": """
        about above after again against all also always am an and another any are aren't around as
        at be because been before being below between both but by came can can't cannot come could
        couldn't did didn't do does doesn't doing don't dont down during each even ever every few
        for from get gets getting go goes going gonna got had has hasn't have haven't having he her
        here hers herself him himself his how i'd i'll i'm i've if im in into is isn't it it'll its
        itself just let like me more most much must my myself never no nor not now of off on once
        only or other our ours out over own really same she should so some still such than that the
        their them then there these they they're this those through till to too under until up ur
        us very was wasn't we we'll we're we've well were what when where which while who whom why
        will with without won't would yes yet you you'll you're you've your yours
    """,
    "nl": """
        aan al alle alleen alles als altijd ben bent bij daar dan dat de deze die dit doe doen door
        dus echt een eens en er even ga gaan gaat geen geweest haar had heb hebben hebt heeft heel
        hem het hier hij hoe hoor hun iemand iets ik ja je jij jou jouw jullie kan kom komen komt
        kon kunnen maar mag meer met mij mijn mn moet moeten na naar nee net niet niets niks nog nou
        nu om omdat onder ons onze ook op tegen te toch toen tot uit uw van veel voor waar waren wat
        weer wel werd wie wij wil worden wordt zal ze zelf zich zij zijn zo zou
    """,
    "de": """
        aber auch auf aus bei bin bis das dass dem den der des doch du ein eine einem einen einer es
        für habe haben ich ihr ist mein meine mich mir mit nach nicht noch nur oder schon sehr sich
        sie sind über um und uns vom von vor wenn wir wird zu zum zur
    """,
    "fr": """
        au aux avec c'est ce ces cette dans elle est et il ils j'ai la le les leur lui ma mais mes
        moi mon ne nous ou pas pour qu'il que qui sa se ses sont sur très tu un une vous
    """,
    "es": """
        como con cuando del el ella eso esta está este esto hay las lo los más mi mis muy nos para
        pero por porque qué si su sus todo una ya yo
    """,
    "pt": "ao aos com da dos ela ele em essa esse eu foi isso mas meu minha muito não os pra uma",
    "it": "alla anche che ci dei della di gli ho nel non per più questo sono ti tra",
    "id": "ada aja aku dari dengan ini itu juga kamu ke lagi saya sudah tidak untuk yang yg",
    "tr": "ama bir bu çok daha gibi için ile ve",
    "ru": "вот все вы да для до же за из как мне мы на не но он она они от по так то ты что это",
    "ar": "إلى التي الذي أن على عن في كان لا ما مع من هذا هذه هو هي",
    "hi": "और का कि की के को था ने पर भी में यह से है हैं",
    "zh": """
        一个 一些 一下 一起 一直 一样 一点 一天 一次 一定 不会 不要 不能 不过 不到 不知 为什 什么
        今天 可以 可能 因为 如果 已经 所以 所有 时候 然后 现在 但是 知道 自己 觉得 感觉 没有 怎么
        终于 分享 图片 视频 微博 哈哈 有点 有人 其实 虽然 大家 出来 起来
        网页 页链 链接
    """,
    "ja": """
        あり ある いる から こと した して しま する たい った って てい です でし ない なっ まし
        ます まで
    """,
    "net": "amp rt via lol omg haha hahaha http https www",
}
STOP_WORDS = frozenset(word for words in _STOP_WORDS_BY_LANGUAGE.values() for word in words.split())

# Particles and pronouns that delimit runs of Chinese or Japanese characters.
STOP_CHARACTERS = "的了是我你他她它们这那就也都很吗呢吧啊呀哦嘛啦在和又还のはをがにへ"

# The contents of a regex character class.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]"
_WORD = regex.compile(
    rf"(?V1)({_LETTER}[{_LETTER}\p{{M}}--[\ufe0f\u20e3]]*(?:'{_LETTER}+)?)"
    rf"|([[{UNSPACED_SCRIPTS}]--[{STOP_CHARACTERS}\p{{P}}]]+)"
)
# A table for `bytes.translate` on UTF-8: each ASCII character that no token has becomes a space.
_SEPARATOR_TABLE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte == ord("'") else ord(" ")
    for byte in range(256)
)
_IS_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}]")
# URLs, mentions, and Weibo emoticon codes such as [送花花]. Each branch starts with a
# literal character, which lets the regex skip ahead.
_MARKUP = regex.compile(
    r"[hH](?i:ttps?://[!-~]+)|@(?<!(?i:[a-z0-9])@)[\w-]+|\[(?:\p{Han}{1,5}|(?i:doge))\]"
)
# Weibo closes a hashtag with a second #.
_HASHTAG = regex.compile(r"#(\p{Han}[^#\s]{0,40})#|(?<!&)#(\w*\p{L}\w*)")


def strip_markup(text: str) -> str:
    """Return `text` on one line, without URLs, mentions or emoticon codes."""
    return " ".join(_replace_markup(text).split())


def fold_text(text: str) -> str:
    """Normalize the case, character width (NFKC) and apostrophes of `text`."""
    if text.isascii():
        return text.lower()
    # This equals NFKC. In two steps, Chinese text skips the slow composition pass.
    normalized = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text))
    return normalized.casefold().replace("’", "'")


def tokenize_text(text: str, keep_stop_words: bool = False) -> list[str]:
    """Return the folded tokens of `text` in order, with duplicates. Hashtags lose their #."""
    folded = fold_text(_replace_markup(text))
    spaced = folded.encode(errors="replace").translate(_SEPARATOR_TABLE).decode()
    tokens = spaced.split()
    if not spaced.isascii() or "'" in spaced:
        tokens = _tokenize_chunks(tokens)
    if keep_stop_words:
        return tokens
    return [w for w in tokens if w not in STOP_WORDS and (len(w) > 1 or is_unspaced(w))]


def extract_hashtags(text: str) -> list[str]:
    """Return the folded hashtags of `text` in order, without the #."""
    if "#" not in text:
        return []
    return [
        closed or unclosed for closed, unclosed in _HASHTAG.findall(fold_text(strip_markup(text)))
    ]


def is_unspaced(word: str) -> bool:
    """Return whether `word` starts in a script that has no word spacing."""
    return not word.isascii() and bool(_IS_UNSPACED.match(word))


def _replace_markup(text: str) -> str:
    """Return `text` with entities unescaped, and a space for each URL, mention or emoticon code."""
    text = html.unescape(text)
    has_markup = "@" in text or "://" in text or "[" in text  # much faster than the regex
    return _MARKUP.sub(" ", text) if has_markup else text


def _tokenize_chunks(chunks: list[str]) -> list[str]:
    tokens: list[str] = []
    for chunk in chunks:
        if chunk.isascii() and "'" not in chunk:  # several times faster than the regex
            tokens.append(chunk)
            continue
        for word, run in _WORD.findall(chunk):
            if len(run) > 2:
                tokens += map(operator.add, run, run[1:])
            else:
                tokens.append(word.removesuffix("'s") or run)
    return tokens


def hash_word(word: str) -> str:
    """Return the key of `word` in saved states, which must hold no word of a deleted post."""
    return f"{zlib.crc32(word.encode()):08x}"
