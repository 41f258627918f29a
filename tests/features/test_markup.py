import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncloak.features.text.markup import Markup, current_markup

read = current_markup().read

MARKUP = [
    "https://example.org/sb/vl.html?cc=1&amp;dm=2",
    "www.example.org",
    "b23.tv/Ab3dE",
    "@ngu_ngo.99",
    "@爱吃垃圾食品的猫 ",
    "回复@一只废柴:",
    "[允悲]",
    "[tv_白眼]",
    "[笑哭R]",
    ":thumbsup:",
    "<br />",
    '<img class="smilie" alt="[哈哈]" src="/a.png">',
    "<@123456789012>",
    "\\n",
    "Sent from my Samsung SM-G991B using Tapatalk",
    "Gửi từ iPhone 13 Pro của tôi bằng vozFApp",
    "来自Android客户端",
]
FRAGMENTS = [*MARKUP, "<b>", "</b>", "<blockquote>", "</blockquote>", "[quote]", "[/quote]", "\n> ", "//@a:", "RT @b: "]
FRAGMENTS += ["&#24223;", "&amp;", "&nbsp;", "&no;", "@", "[", "]", "<", " ", "\n", "đồ ngu", "废物", "lồn", "e\u0301"]
marked_up = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=12).map("".join)


@pytest.mark.parametrize("markup", MARKUP)
@pytest.mark.parametrize("words", ["这部电影真难看", "phim này dở quá", "what a film"])
def test_markup_beside_a_post_leaves_its_words(words, markup):
    assert read(f"{words} {markup}").own.text == read(f"{markup} {words}").own.text == words


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("蠢[二哈]货", "蠢货"),
        ("蠢<br>货", "蠢货"),
        ("n<i>g</i>u<br>thật\\nđấy", "ngu thật đấy"),
        ("&#x8822;&amp;#36135; &lt;3", "蠢货 <3"),
        ("[xem đi](https://example.org/a) nhé", "xem đi nhé"),
        ("<a href='/n/蠢货本货'>@蠢货本货</a>早上好", "早上好"),
        ("@Hùng ơi", "ơi"),
        # Masking is no hiding place.
        ("https://t.cn/A6x9蠢货", "蠢货"),
        ("https://example.org/p/1thằng ngu", "thằng ngu"),
        ("https://example.org/a.htmlngu quá", "ngu quá"),
        ("https://example.org/a,ngu quá", ",ngu quá"),
        ("@minh99đồ ngu", "đồ ngu"),
        ("@minh_lồn", "lồn"),
        ("@老王你这个蠢货 哈哈", "你这个蠢货 哈哈"),
        ("看 @老王这种蠢货 哈哈", "看 这种蠢货 哈哈"),
        ("@laowang这种人都是蠢货", "这种人都是蠢货"),
        ("Sent from my iPhone ngu using Tapatalk", "ngu using Tapatalk"),
        ("<blockquote>蠢货", "蠢货"),
        ("> đồ ngu", "đồ ngu"),
        ("[quote]đồ ngu[/quote] .", "đồ ngu ."),
    ],
)
def test_own_words(text, own):
    assert (read(text).own.text, list(read(text).quoted)) == (own, [])


@pytest.mark.parametrize(
    "text",
    [
        "[蠢货]",
        "[tv_蠢货]",
        ":ngu:",
        "<蠢货>",
        "<b đồ ngu>",
        "#蠢货#",
        "@老王蠢货",
        "a$$h@le",
        ">_< 1 < 2",
        "来自河南",
        "ngu.com",
    ],
)
def test_what_only_looks_like_markup_is_text(text):
    assert read(text).own.text == text


@pytest.mark.parametrize(
    ("text", "own", "quoted"),
    [
        ("别骂人//@甲:蠢货[怒]//<a href='/n/乙'>@乙</a>:早", "别骂人", ["蠢货", "早"]),
        ("转发微博//@甲:蠢货", "", ["蠢货"]),
        ("转发微博", "", []),
        ("转发理由:别骂人\n原始用户: 甲\n转发内容: 蠢货", "别骂人", ["蠢货"]),
        ("an_99 said:\nngu quá\nClick to expand...\nđừng chửi", "đừng chửi", ["ngu quá"]),
        ("so rude RT @bob: you fool", "so rude", ["you fool"]),
        ("ừ<blockquote>ngu<blockquote>quá</blockquote></blockquote>thôi", "ừ thôi", ["ngu quá"]),
        ('[QUOTE="an, post: 1"]ngu[/QUOTE]đừng chửi', "đừng chửi", ["ngu"]),
        ("> you\n> fool\n\nbe kind\n&gt; no\\nyes", "be kind\nyes", ["you fool", "no"]),
    ],
)
def test_quoted_parts_are_read_apart(text, own, quoted):
    reading = read(text)
    assert (reading.own.text, [part.text for part in reading.quoted]) == (own, quoted)


@given(marked_up)
def test_every_character_points_at_what_it_came_from_and_once(text):
    reading, used = read(text), []
    for part in (reading.own, *reading.quoted):
        assert list(part.starts) == sorted(part.starts)
        for character, start, end in zip(part.text, part.starts, part.ends, strict=True):
            written = text[start:end]
            assert written == character or written.startswith("&") or (character.isspace() and not written)
            used += [start] if written == character else []
    assert len(used) == len(set(used))


@given(marked_up)
def test_the_quick_path_changes_nothing(text):
    tables = current_markup().tables
    assert Markup({**tables, "quick": {"sign": ""}}).read(text) == read(text)


@pytest.mark.parametrize(
    "unit", ["<a ", '<a b="', "[", "@", "@a", "a.", "&amp;", "[quote]", "\n> a", "//@a:", "@我", " "]
)
def test_time_is_linear(unit):
    def seconds(size):
        start = time.process_time()
        read("@" + unit * (size // len(unit)))
        return time.process_time() - start

    assert seconds(16_000) < 20 * seconds(2_000) + 0.02
