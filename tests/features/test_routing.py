import unicodedata

import pytest

from uncloak.features.lang.routing import detect_language, route

POSTS = {
    "zh": [
        "@someone 这个 iPhone 真好用 https://example.com/a/b/c",
        "honestly my new boss is such a 蠢货 and everyone knows it",
        "ㄏㄏㄏ",
        "烦[二哈][二哈] Sent from my iPad",
        "&#x8822;&#x8D27;",
        "https://t.cn/A6x9蠢货",
        "我の日常",
        "蠢货(づ￣3￣)づ",
        "你们这些傻逼です",
        "CNMMM!!",
        "fei wu",
        "wang ba dan",
        "nmsl bro",
        "转发微博//@bob:今天真热",
    ],
    "vi": [
        "Hôm nay trời đẹp quá",
        unicodedata.normalize("NFD", "đồ ngốc"),
        "hom nay troi dep qua",
        "vcl",
        "fuck mày",
        "you are vcl",
        "occho",
        "nguvl",
        "d.i.t.m.e",
        "#ngốcquá",
        "<p class='message-body'>hay lam</p> via theNEXTvoz for iPhone",
        "chữ 福 này nghĩa là gì vậy mọi người",
        "thôi đi <blockquote>you are all a bunch of useless idiots</blockquote>",
    ],
    "en": [
        "The train to the coast is late again",
        "what the fuck is this shit",
        "this is so unfair (ノಠ益ಠ)ノ",
        "bitch",
        "total morons",
        "kill them",
        "Bob Dylan sucks.",
    ],
    "fr": ["Le train est encore en retard ce matin"],
    "es": ["Hoy hace muy buen tiempo en la ciudad"],
    "ja": ["今日はとても良い天気ですね", "大丈夫だよ", "駅前の店", "東京タワー", "本を読む"],
    "ko": ["오늘 날씨 좋다"],
    "und": ["👍 123", "https://example.com/vl @ngu_99", "привет", "five", "made"],
}


@pytest.mark.parametrize(("text", "lang"), [(text, lang) for lang, texts in POSTS.items() for text in texts])
def test_language(text, lang):
    assert detect_language(text) == lang


@pytest.mark.parametrize(
    ("text", "tag", "lang"),
    [
        ("#周末愉快", "qht", "zh"),
        ("👍", "qme", "und"),
        ("你食咗飯未", "yue", "zh"),
        ("hom nay troi dep qua", "tl", "vi"),
        ("nmsl", "en", "zh"),
        ("hôm nay trời đẹp quá", "zh", "vi"),
        ("The train to the coast is late again", "vi", "vi"),
        ("👍", "zh", "zh"),
        ("ma che sei", "it", "it"),
        ("tu as un bon chat, mon ami", "fr", "fr"),
        ("idiot", "de", "de"),
        ("สวัสดีครับ", "th", "th"),
    ],
)
def test_a_tag_stands_unless_the_text_says_otherwise(text, tag, lang):
    assert route(text, tag) == lang
