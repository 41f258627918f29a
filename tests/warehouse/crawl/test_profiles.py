"""Each tool's export with all its columns, unknown exports, and a team's own profiles. The posts are model-written."""

import csv
import json
import logging
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from uncloak.warehouse.crawl.parse import ReadOptions, parse_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.profiles import BUILT_IN, load_profiles
from uncloak.warehouse.fingerprint import text_fingerprint

A, B, C = "楼下的花店今天开门了", "sáng nay chợ đông người quá", "记得带伞"
TIME, SECONDS, ISO = 1775093400 * 10**6, 1775093400, "2026-04-02T01:30:00Z"
CHINA, LOCAL = "2026-04-02 09:30:00", "2026-04-02 08:30:00"
FIELDS = ("source", "post_id", "text", "author", "thread", "parent", "url")


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def read(content, name="a.json", own="", **options):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif name.endswith(".csv"):
            with path.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows([content[0], *(row.values() for row in content)])
        else:
            path.write_text(json.dumps(content, indent=1))
        (tmp_path / "profiles.toml").write_text(own, "utf-8")
        profiles, zone = load_profiles(tmp_path / "profiles.toml", tmp_path), ZoneInfo("Asia/Ho_Chi_Minh")
        return list(parse_posts(path, ReadOptions(**options), zone, lambda text, tag: tag or "xx", profiles))

    return read


def row(others, **values):
    """A row with the given values, and with every name in `others` as an empty column."""
    return dict.fromkeys(others.split(), "") | values


def picked(posts, *fields):
    return [tuple(post.get(field) for field in fields) for post in posts]


def comment(others, **values):
    shared = "nickname avatar ip_location add_ts last_modify_ts sub_comment_count"
    return row(f"{shared} {others}", id=1, comment_id="c7", content=A, user_id="u1", **values)


def note(others, **values):
    shared = "nickname avatar ip_location add_ts last_modify_ts source_keyword"
    return row(f"{shared} {others}", id=1, user_id="u1", **values)


VIDEO = {"video_id": "v3", "title": C, "desc": A, "create_time": SECONDS, "video_url": "https://v.example/3"}
TIEBA = "user_nickname user_avatar tieba_id tieba_name tieba_link ip_location last_modify_ts"
WEIBO = "bid 头条文章url 原始图片url 视频url 位置 日期 工具 点赞数 评论数 转发数 话题 @用户"
TWARC = """in_reply_to_user_id in_reply_to_username retweeted_user_id retweeted_username quoted_user_id quoted_username
    referenced_tweets.retweeted.id referenced_tweets.quoted.id
    public_metrics.impression_count public_metrics.reply_count
    public_metrics.retweet_count public_metrics.quote_count public_metrics.like_count reply_settings
    edit_history_tweet_ids edit_controls.edits_remaining edit_controls.editable_until edit_controls.is_edit_eligible
    possibly_sensitive withheld.scope withheld.copyright withheld.country_codes entities.annotations entities.cashtags
    entities.hashtags entities.mentions entities.urls context_annotations attachments.media attachments.media_keys
    attachments.poll.duration_minutes attachments.poll.end_datetime attachments.poll.id attachments.poll.options
    attachments.poll.voting_status attachments.poll_ids author.id author.created_at author.username author.name
    author.description author.entities.description.cashtags author.entities.description.hashtags
    author.entities.description.mentions author.entities.description.urls author.url author.location
    author.pinned_tweet_id author.profile_image_url author.protected author.public_metrics.followers_count
    author.public_metrics.following_count author.public_metrics.listed_count author.public_metrics.tweet_count
    author.verified author.withheld.scope author.withheld.copyright author.withheld.country_codes
    geo.coordinates.coordinates geo.coordinates.type geo.country geo.country_code geo.full_name geo.geo.bbox
    geo.geo.type
    geo.id geo.name geo.place_id geo.place_type matching_rules __twarc.retrieved_at __twarc.url __twarc.version"""

# fmt: off
# A flat row, and the FIELDS of its posts. Each is read from JSON and from CSV.
FLAT = {
    "mediacrawler-comments": (
        {"id": 1, "comment_id": "c7", "note_id": "n2", "content": A, "create_time": SECONDS},
        [("default", "c7", A, None, "n2", None, None)]),
    "mediacrawler-douyin-comments": (
        comment("sec_uid short_user_id user_unique_id user_signature like_count pictures", aweme_id="v3",
                create_time=SECONDS, parent_comment_id="0"),
        [("douyin", "c7", A, "u1", "v3", None, None)]),
    "mediacrawler-kuaishou-comments": (
        comment("", video_id="v3", create_time=1000 * SECONDS), [("kuaishou", "c7", A, "u1", "v3", None, None)]),
    "mediacrawler-bilibili-comments": (
        comment("sex sign like_count", video_id="v3", create_time=SECONDS, parent_comment_id="c6"),
        [("bilibili", "c7", A, "u1", "v3", "c6", None)]),
    "mediacrawler-xiaohongshu-comments": (
        comment("pictures like_count", note_id="n2", create_time=1000 * SECONDS, parent_comment_id=0),
        [("xiaohongshu", "c7", A, "u1", "n2", None, None)]),
    "mediacrawler-weibo-comments": (
        comment("gender profile_url comment_like_count parent_comment_id", note_id="n2",
                create_time=SECONDS + 8 * 3600, create_date_time=f"{CHINA}+08:00"),
        [("weibo", "c7", A, "u1", "n2", None, None)]),
    "mediacrawler-tieba-comments": (
        row(f"{TIEBA} parent_comment_id sub_comment_count", comment_id="c7", content=A, note_id="n2", user_link="u1",
            publish_time=CHINA[:-3], note_url="https://t.example/2"),
        [("tieba", "c7", A, "u1", "n2", None, "https://t.example/2")]),
    "mediacrawler-zhihu-comments": (
        comment("like_count dislike_count content_type user_link parent_comment_id", content_id="n2",
                publish_time=SECONDS),
        [("zhihu", "c7", A, "u1", "n2", None, None)]),
    "mediacrawler-notes": (
        {"id": 1, "note_id": "n2", "title": C, "desc": "", "time": SECONDS},
        [("default", "n2", C, None, "n2", None, None)]),
    "mediacrawler-videos": (VIDEO | {"desc": "-"}, [("default", "v3", C, None, "v3", None, VIDEO["video_url"])]),
    "mediacrawler-bilibili-videos": (
        note("video_type liked_count disliked_count video_play_count video_favorite_count video_share_count "
             "video_coin_count video_danmaku video_comment video_cover_url", **VIDEO),
        [("bilibili", "v3", f"{C}\n{A}", "u1", "v3", None, VIDEO["video_url"])]),
    "mediacrawler-bilibili-dynamics": (
        note("user_name type total_comments total_forwards total_liked", dynamic_id="d4", text=A, pub_ts=SECONDS),
        [("bilibili", "d4", A, "u1", None, None, None)]),
    "mediacrawler-kuaishou-videos": (
        note("video_type liked_count viewd_count video_cover_url video_play_url", **VIDEO | {"title": A[:4]}),
        [("kuaishou", "v3", A, "u1", "v3", None, VIDEO["video_url"])]),
    "mediacrawler-douyin-videos": (
        note("aweme_type liked_count comment_count share_count collected_count cover_url video_download_url "
             "music_download_url note_download_url", aweme_id="v3", title=A, desc=A, create_time=SECONDS,
             aweme_url="https://d.example/3"),
        [("douyin", "v3", A, "u1", "v3", None, "https://d.example/3")]),
    "mediacrawler-xiaohongshu-notes": (
        note("type video_url last_update_time liked_count collected_count comment_count share_count image_list "
             "tag_list note_url xsec_token", note_id="n2", title=C, desc=A, time=1000 * SECONDS),
        [("xiaohongshu", "n2", f"{C}\n{A}", "u1", "n2", None, None)]),
    "mediacrawler-weibo-posts": (
        note("liked_count comments_count shared_count note_url gender profile_url", note_id="n2", content=A,
             create_time=SECONDS + 8 * 3600, create_date_time=f"{CHINA}+08:00"),
        [("weibo", "n2", A, "u1", "n2", None, None)]),
    "mediacrawler-tieba-threads": (
        row(f"{TIEBA} note_url total_replay_num total_replay_page source_keyword", note_id="n2", title=C, desc=A,
            publish_time=CHINA[:-3], user_link="u1"),
        [("tieba", "n2", f"{C}\n{A}", "u1", "n2", None, None)]),
    "mediacrawler-zhihu-answers": (
        note("content_type content_url question_id updated_time voteup_count comment_count", content_id="n2", title=C,
             content_text=A, desc=A[:5], created_time=SECONDS),
        [("zhihu", "n2", f"{C}\n{A}", "u1", "n2", None, None)]),
    "weibo-csv": (
        row(WEIBO + " 是否原创 源用户昵称 " + " ".join(f"源微博{name}" for name in WEIBO.split()), id="52\t",
            正文="转发微博", 完整日期=CHINA, 源用户id="u1\t", 源微博id="51\t", 源微博正文=A, 源微博完整日期=CHINA),
        [("weibo", "51", A, "u1", None, None, None), ("weibo", "52", "转发微博", None, None, "51", None)]),
    "weibo-spider-csv": (
        row("头条文章url 原始图片url 被转发微博原始图片url 是否为原创微博 微博视频url 发布位置 "
            "发布工具 点赞数 转发数 评论数",
            微博id="Mx1", 微博正文=A, 发布时间=CHINA[:-3]),
        [("weibo", "Mx1", A, None, None, None, None)]),
    "weibo-spider-json": (
        row("article_url original_pictures retweet_pictures original video_url publish_place publish_tool up_num "
            "retweet_num comment_num", id="Mx1", user_id="u1", content=A, publish_time=CHINA[:-3]),
        [("weibo", "Mx1", A, "u1", None, None, None)]),
    "twarc": (
        row(TWARC, id="1801", conversation_id="1799", author_id="u1", created_at=ISO, text=rf"{B}\n{C}", lang="vi",
            source="Buffer", **{"referenced_tweets.replied_to.id": "1800"}),
        [("twitter", "1801", f"{B}\n{C}", "u1", "1799", "1800", "https://x.com/i/status/1801")]),
    "youtube-comment-downloader": (
        row("votes replies photo heart reply", cid="Ug1", text=B, time="2 days ago", author="@lan", channel="UC1",
            time_parsed=float(SECONDS)),
        [("youtube", "Ug1", B, "UC1", None, None, None)]),
    "tiktok-research-comments": (
        row("like_count reply_count", id=7310000000000000001, text=B, video_id=3, parent_comment_id=6,
            create_time=SECONDS),
        [("tiktok", "7310000000000000001", B, None, "3", "6", None)]),
    "tiktok-research-videos": (
        row("region_code share_count view_count like_count comment_count music_id", id=3, video_description=B,
            username="lan", create_time=SECONDS),
        [("tiktok", "3", B, "lan", None, None, None)]),
    "discord-csv": (
        row("Attachments Reactions", AuthorID="u1", Author="lan", Date="2026-04-02T08:30:00.0000000+07:00", Content=B),
        [("discord", text_fingerprint(f"{B}\0u1\0" + "2026-04-02T08:30:00.0000000+07:00"), B, "u1", None, None, None)]),
    "reddit-comments": (
        row("subreddit subreddit_id score edited controversiality retrieved_on", id="k2", body=B, author="lan",
            created_utc=SECONDS, link_id="t3_s1", parent_id="t1_k1", permalink="/r/a/k2"),
        [("reddit", "k2", B, "lan", "s1", "k1", "/r/a/k2")]),
    "reddit-submissions": (
        row("subreddit score num_comments is_self", id="s1", title=C, selftext=B, author="lan", created_utc=SECONDS,
            url="https://elsewhere.example", permalink="/r/a/s1"),
        [("reddit", "s1", f"{C}\n{B}", "lan", "s1", None, "/r/a/s1")]),
    "articles": (
        {"article_id": "a1", "title": C, "content": A, "date": LOCAL},
        [("default", "a1", f"{C}\n{A}", None, "a1", None, None)]),
}


def weibo(post_id, text, **more):
    others = "screen_name bid article_url pics video_url location attitudes_count comments_count reposts_count topics"
    return row(others, id=post_id, user_id="u1", text=text, source="HUAWEI", created_at="2026-04-02",
               full_created_at=CHINA, **more)


def tweet(post_id, text, **more):
    others = "renderedContent replyCount retweetCount likeCount quoteCount sourceUrl sourceLabel"
    user = {"username": "lan", "id": 9, "rawDescription": "thích trồng cây và nuôi cá", "created": "2020-01-01"}
    links = [{"text": "a.example", "url": "https://a.example", "tcourl": "https://t.co/a", "indices": [0, 1]}]
    nulls = dict.fromkeys(["media", "retweetedTweet", "quotedTweet", "inReplyToTweetId", "inReplyToUser", "card"])
    return nulls | row(others, id=post_id, rawContent=text, content=text, date=ISO, user=user, conversationId=post_id,
                       lang="vi", source="Buffer", url=f"u/{post_id}", links=links, mentionedUsers=[user], **more)


def facebook_comment(comment_id, text, **more):
    others = "commenter_url commenter_name commenter_meta comment_image comment_reactions comment_reaction_count"
    return row(others, comment_id=comment_id, comment_url=f"f/{comment_id}", commenter_id="u2", comment_text=text,
               comment_time=LOCAL, comment_reactors=[], **more)


def facebook_post(comments):
    others = """shared_text image images video likes comments shares link links username user_url is_live factcheck
        shared_post_id shared_time shared_user_id shared_username shared_post_url available reactions page_id
        source reactors w3_fb_url reaction_count"""
    return row(others, post_id="p1", text=B, post_text=B, time=LOCAL, timestamp=SECONDS, post_url="f/p1", user_id="u1",
               comments_full=comments)


def youtube(comment_id, text, **more):
    snippet = row("channelId authorDisplayName authorProfileImageUrl likeCount updatedAt", textDisplay=f"<b>{text}</b>",
                  textOriginal=text, authorChannelId={"value": "UC1"}, publishedAt=ISO, videoId="v3", **more)
    return {"kind": "youtube#comment", "etag": "e", "id": comment_id, "snippet": snippet}


def bilibili(rpid, text, parent, replies):
    content = {"message": text, "members": [{"mid": "2", "uname": "b"}], "emote": {"[笑]": {"id": 1, "text": "[笑]"}}}
    return row("type root dialog count rcount like", rpid=rpid, oid=3, mid=9, parent=parent, ctime=SECONDS,
               member={"mid": "9", "uname": "a", "sign": "喜欢养花和散步"}, content=content, replies=replies)


def telegram(message_id, text, **more):
    return {"id": message_id, "type": "message", "date": "2026-04-02T04:30:00", "date_unixtime": str(SECONDS),
            "from": "Lan", "from_id": "user9", "text": text, "text_entities": [{"type": "plain", "text": A}], **more}


def mojibake(text):
    return text.encode().decode("latin-1")


FACEBOOK = [("facebook", "p1", B, "u1", "p1", None, "f/p1"), ("facebook", "c1", A, "u2", "p1", "p1", "f/c1"),
            ("facebook", "c2", C, "u2", "p1", "c1", "f/c2")]
SCRAPY_USER = {"_id": "u1", "nick_name": "a", "verified": False, "description": "喜欢养花和散步", "followers_count": 1}
# A whole file, and the FIELDS of its posts. `...` stands for any value.
NESTED = {
    "weibo-json": (
        {"user": {"id": "u1", "description": "喜欢养花和散步"}, "weibo": [weibo(52, "转发微博", retweet=weibo(51, A))]},
        [("weibo", "51", A, "u1", None, None, None), ("weibo", "52", "转发微博", "u1", None, "51", None)]),
    "weibo-api": (
        {"ok": 1, "data": {"cards": [{"card_type": 9, "mblog": {
            "id": "52", "text_raw": A, "text": f"<p>{A}</p>", "attitudes_count": 0, "source": "HUAWEI",
            "user": {"id": 9}, "created_at": "Thu Apr 02 09:30:00 +0800 2026"}}]}},
        [("weibo", "52", A, "9", None, None, None)]),
    "weibo-api-comments": (
        {"ok": 1, "data": {"max_id": 0, "data": [{
            "id": "53", "rootid": "53", "floor_number": 1, "text": A, "source": "来自湖南", "user": {"id": 9},
            "comments": False, "like_count": 0, "created_at": "Thu Apr 02 09:30:00 +0800 2026"}]}},
        [("weibo", "53", A, "9", None, None, None)]),
    "weibo-scrapy-posts": (
        [row("mblogid geo ip_location reposts_count comments_count attitudes_count pic_num isLongText", _id="52",
             created_at=CHINA, source="HUAWEI", content=A, pic_urls=[], user=SCRAPY_USER, url="w/52")],
        [("weibo", "52", A, "u1", None, None, "w/52")]),
    "weibo-scrapy-comments": (
        [row("like_counts ip_location", _id=53, created_at=CHINA, content=A, comment_user=SCRAPY_USER,
             reply_comment={"_id": 50, "text": C, "user": SCRAPY_USER})],
        [("weibo", "53", A, "u1", None, "50", None)]),
    "twitter-api-2": (
        {"data": [{"id": "2", "text": B, "author_id": "9", "created_at": ISO, "edit_history_tweet_ids": ["2"]}],
         "includes": {"users": [{"id": "9", "description": "thích trồng cây và nuôi cá"}]},
         "errors": [{"title": "Not Found Error", "id": "1"}], "meta": {"result_count": 1}},
        [("twitter", "2", B, "9", None, None, "https://x.com/i/status/2")]),
    "twitter-api-1": (
        [{"id": 2, "id_str": "2", "full_text": B, "retweet_count": 0, "source": "Buffer", "user": {"id": 9},
          "created_at": "Thu Apr 02 01:30:00 +0000 2026", "in_reply_to_status_id_str": "1",
          "entities": {"hashtags": [{"text": "cho", "indices": [0, 1]}]}}],
        [("twitter", "2", B, "9", None, "1", "https://x.com/i/status/2")]),
    "snscrape": (
        [tweet(2, B, quotedTweet=tweet(1, A))],
        [("twitter", "1", A, "9", "1", None, "u/1"), ("twitter", "2", B, "9", "2", "1", "u/2")]),
    "youtube-api": (
        {"kind": "youtube#commentThreadListResponse", "pageInfo": {"totalResults": 1}, "items": [{
            "id": "Ug1", "snippet": {"videoId": "v3", "topLevelComment": youtube("Ug1", B), "totalReplyCount": 1},
            "replies": {"comments": [youtube("Ug1.2", A, parentId="Ug1")]}}]},
        [("youtube", "Ug1", B, "UC1", "v3", None, "https://www.youtube.com/watch?v=v3&lc=Ug1"),
         ("youtube", "Ug1.2", A, "UC1", "v3", "Ug1", ...)]),
    "douyin-api": (
        {"status_code": 0, "comments": [{"cid": "7", "text": A, "aweme_id": "3", "create_time": SECONDS,
                                         "reply_id": "0", "user": {"uid": "9"}, "reply_comment": None}]},
        [("douyin", "7", A, "9", "3", None, None)]),
    "bilibili-api": (
        {"code": 0, "message": "0", "ttl": 1, "data": {"replies": [bilibili(7, A, 0, [bilibili(8, C, 7, None)])]}},
        [("bilibili", "7", A, "9", "3", None, None), ("bilibili", "8", C, "9", "3", "7", None)]),
    "facebook-scraper-posts": (
        [facebook_post([facebook_comment("c1", A, replies=[facebook_comment("c2", C)])])], FACEBOOK),
    "facebook-scraper-comments": ([facebook_comment("c1", A)], [("facebook", "c1", A, "u2", None, None, "f/c1")]),
    "facebook-download-messages": (
        {"participants": [{"name": "Lan"}], "title": "Lan", "thread_path": "inbox/lan_1", "messages": [
            {"sender_name": mojibake("Hương"), "timestamp_ms": 1000 * SECONDS, "content": mojibake(B)}]},
        [("facebook", ..., B, "Hương", "inbox/lan_1", None, None)]),
    "facebook-download-comments": (
        {"comments_v2": [{"timestamp": SECONDS, "title": "Lan commented on a post.", "data": [
            {"comment": {"timestamp": SECONDS, "comment": mojibake(B), "author": "Lan"}}]}]},
        [("facebook", ..., B, "Lan", None, None, None)]),
    "facebook-download-posts": (
        [{"timestamp": SECONDS, "title": "Lan updated her status.", "data": [{"post": mojibake(B)}]}],
        [("facebook", ..., B, None, None, None, None)]),
    "telegram": (
        {"chats": {"list": [
            {"name": "a", "id": 30, "messages": [telegram(1, A), telegram(2, [{"type": "bold", "text": C}, A],
                                                                         reply_to_message_id=1)]},
            {"name": "b", "id": 31, "messages": [telegram(1, B)]}, {"name": "c", "id": 32, "messages": []}]}},
        [("telegram/30", "1", A, "user9", "30", None, None), ("telegram/30", "2", C + A, "user9", "30", "1", None),
         ("telegram/31", "1", B, "user9", "31", None, None)]),
    "discord-json": (
        {"guild": {"id": "1", "name": "g"}, "channel": {"id": "2", "name": "c", "topic": None}, "exportedAt": ISO,
         "messages": [row("type timestampEdited callEndedTimestamp isPinned", id="12", timestamp=ISO, content=B,
                          author={"id": "9", "name": "lan"}, attachments=[{"id": "5", "fileName": "a.png"}],
                          embeds=[{"title": C, "timestamp": ISO, "description": A}], stickers=[], reactions=[],
                          mentions=[{"id": "8", "name": "an"}], reference={"messageId": "11"})], "messageCount": 1},
        [("discord", "12", B, "9", "2", "11", None)]),
    "ptt-articles": (
        {"articles": [row("article_title ip board", article_id="M.1.A", author="an", content=A, url="p/1", messages=[],
                          date="Thu Apr  2 09:30:00 2026", message_count={"all": 0})]},
        [("ptt", "M.1.A", A, "an", "M.1.A", None, "p/1")]),
    "ptt-pushes": (
        [{"push_tag": "推", "push_userid": "an", "push_content": C, "push_ipdatetime": CHINA}],
        [("ptt", ..., C, "an", None, None, None)]),
}
# fmt: on


def test_every_built_in_profile_has_a_fixture():
    assert {entry.name for entry in BUILT_IN.entries if not entry.skip} == {"default", *FLAT, *NESTED}


@pytest.mark.parametrize("tool", [*FLAT, *NESTED])
def test_a_tools_export(read, caplog, tool):
    content, expected = (FLAT | NESTED)[tool]
    for posts in [read([content]), read([content], "a.csv")] if tool in FLAT else [read(content)]:
        for found, right in zip(picked(posts, *FIELDS), expected, strict=True):
            assert found == tuple(mine if value is ... else value for mine, value in zip(found, right, strict=True))
        assert {post["day_first"] for post in posts} == {TIME}
    assert f"({tool} profile)" in caplog.text
    assert "WARNING" not in caplog.text


def test_replies_in_a_csv_cell_as_python_prints_them(read):
    local = {"comment_time": datetime.fromisoformat(LOCAL)}
    comments = [facebook_comment("c1", A, replies=[facebook_comment("c2", C) | local]) | local]
    posts = read([facebook_post(comments)], "a.csv")
    assert picked(posts, *FIELDS) == FACEBOOK
    assert {post["day_first"] for post in posts} == {TIME}
    post, reject = read([facebook_post(repr(comments)[:-30])], "a.csv")
    assert (post["post_id"], reject.reason) == ("p1", "the cell of replies is neither JSON nor a Python list")


def test_an_unknown_export_is_searched_at_any_depth(read, caplog):
    reply = {"replyId": "r1", "Body": C, "createdAt": ISO, "userId": "u2"}
    post = {"id": "p1", "title": A, "body": B, "pub_ts": SECONDS, "tags": [{"id": 4, "title": "x", "desc": "y"}]}
    post["discussion"] = {"edges": [{"node": {"id": "c1", "message": A, "ctime": SECONDS, "children": [reply]}}]}
    posts = read({"message": "ok", "timestamp": SECONDS, "result": {"pages": [[{"entry": post}]]}})
    assert picked(posts, "post_id", "text", "thread", "parent", "day_first") == [
        ("p1", f"{A}\n{B}", None, None, TIME),
        ("c1", A, "p1", "p1", TIME),
        ("r1", C, "p1", "c1", TIME),
    ]
    assert "text from body, id from replyid, time from createdat, author from userid" in caplog.text


def test_a_threads_id_and_title_are_not_the_comments(read):
    rows = [{"reply_id": f"r{number}", "post_id": "p1", "title": C, "content": f"{A}{number}"} for number in range(3)]
    assert picked(read(rows, "a.csv"), "post_id", "thread", "text") == [(f"r{n}", "p1", f"{A}{n}") for n in range(3)]
    posts = read([{"post_id": "p1", "comment": text} for text in (A, B, C)], "a.csv")
    assert len(set(picked(posts, "post_id"))) == 3


def test_ids_that_pandas_wrote_as_floats(read):
    rows = [{"id": "12.0", "text": A, "parent_id": "11.0", "user_id": "1.79e+18"}]
    assert picked(read(rows, "a.csv"), "post_id", "parent", "author") == [("12", "11", None)]


def test_many_texts_under_one_id_stop_the_file_and_an_edit_is_said(read, caplog):
    with pytest.raises(UncloakError, match="2 texts have the same post_id"):
        read([{"post_id": "p1", "text": text} for text in (A, B, C)], "a.csv")
    with pytest.raises(UncloakError, match="2 texts have the same id"):
        read([{"id": "1", "thread_id": thread, "text": text} for thread, text in enumerate((A, B, C), 1)], "a.csv")
    assert len(read([{"id": "1", "text": text} for text in (A, B, C)], "a.csv")) == 3
    assert "2 texts have the same id as another text, and were taken as its edits" in caplog.text


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ([{"id": 1, "content": C, "desc": "đm"}], "desc"),
        ([{"id": 1, "text": C, "phan_hoi": B}], "phan_hoi"),
        ([{"id": 1, "text": C, "notes": [{"by": 2, "said": A}]}], "notes"),
        ({"posts": [{"id": 1, "text": C}], "remarks": [{"id": 2, "said": A}]}, "remarks"),
    ],
)
def test_text_that_is_left_unread_is_named_and_not_quoted(read, caplog, content, column):
    assert picked(read(content), "text") == [(C,)]
    assert f"the text in {column} was not read" in caplog.text
    assert A not in caplog.text and B not in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("users.csv", [row("昵称 性别 生日 所在地 粉丝数 关注数", 用户id="9", 微博数="3", 简介=A)]),
        ("creators.json", [row("nickname gender avatar follows fans interaction", user_id="9", desc=A)]),
        ("9.txt", f"用户信息\n用户昵称：a\n用户id: 9\n\n微博内容: \n{A},{C}\n"),
        ("Thumbs.db", "\0"),
        ("desktop.ini", "[.ShellClassInfo]"),
        ("a.json", {"data": {"comments": [], "cursor": 0, "has_more": False}, "error": {"code": "ok", "message": ""}}),
        ("a.json", {"code": 0, "message": "0", "data": {"replies": None}}),
        ("a.json", {"code": -404, "message": "啥都木有", "ttl": 1}),
        ("a.json", {"kind": "youtube#commentThreadListResponse", "items": []}),
        ("a.json", {"name": "a", "id": 30, "messages": []}),
        ("a.jsonl", '{"meta": {"result_count": 0}}\n{}\n'),
        ("a.json", "[]"),
    ],
)
def test_a_by_product_or_an_empty_page_has_no_rows(read, name, content):
    assert read(content, name) == []


def test_user_counts_beside_a_text_do_not_make_a_by_product(read):
    assert picked(read([{"用户id": "9", "微博数": "3", "内容": A}], "a.csv"), "text") == [(A,)]


OWN = """
[forum]
columns = ["Floor No", "says"]
source = "forum"
id = "Floor No"
id_scope = "topic"
text = "says"
time = "when"
zone = "Asia/Shanghai"
address = "https://forum.example/{thread}#{id}"
thread = "topic"

[shop]
path = "shop/**/*.csv"
like = "weibo-csv"
source = "shop"
text = "remark"

[drafts]
path = "drafts/"
skip = true
"""


def test_a_teams_profiles_by_columns_and_by_path(read, tmp_path):
    (post,) = read([{"floorNo": 2, "topic": "t1", "says": A, "when": CHINA}], "a.csv", OWN)
    assert picked([post], *FIELDS) == [("forum/t1", "2", A, None, "t1", None, "https://forum.example/t1#2")]
    assert post["day_first"] == TIME
    rows = [{"id": 1, "remark": A, "content": B, "time": CHINA, "source": "app"}]
    assert picked(read(rows, "shop/x/a.csv", OWN), "source", "text", "day_first") == [("shop", A, TIME)]
    assert picked(read(rows, "old/shop/a.csv", OWN), "source", "text") == [("app", B)]
    profiles = load_profiles(tmp_path / "profiles.toml", tmp_path)
    names = ("drafts/a.csv", "shop/Thumbs.db", "img/A.JPG", "shop/a.csv", "a.txt", "a.html")
    assert [profiles.passes_over(tmp_path / name) for name in names] == [True] * 3 + [False] * 3
    assert profiles.version != BUILT_IN.version


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ('[a]\ntext = "x"', r"\[a\] must be a table with `columns` or `path`"),
        ('[a]\npath = "x"\ntxt = "x"', r"\[a\] txt: Extra inputs"),
        ('[a]\npath = "x"\nzone = "Hanoi"', r"\[a\] zone"),
        ('[a]\npath = "x"\nlike = "b"', "Unknown profile 'b'"),
        ("[a", "profiles.toml"),
    ],
)
def test_a_bad_profile_is_named(read, own, message):
    with pytest.raises(UncloakError, match=message):
        read([], own=own)


def test_named_columns_apply_to_the_files_that_have_them(read):
    options = {"text_column": "Says", "id_column": "key"}
    assert picked(read([{"key": 9, "id": 1, "says": A, "text": B}], "a.csv", **options), "post_id", "text") == [
        ("9", A)
    ]
    assert picked(read([{"id": 1, "text": B}], "a.csv", **options), "post_id", "text") == [("1", B)]


def test_what_the_last_release_stored_for_each_row(read):
    def former(content):
        return picked(read(content), "former_source", "former_id", "former_text")

    nothing = (None, None, None)
    assert former([{"id": 1, "text": A}, {"id": 2, "body": A}]) == [nothing, nothing]
    assert former(NESTED["weibo-json"][0]) == [nothing, ("HUAWEI", "52", "转发微博")]
    assert former([{"id": "12.0", "text": A}]) == [("default", "12.0", A)]
    assert former([VIDEO]) == [("default", text_fingerprint(A), A)]
    assert former([{"id": 1, "title": C, "text": A}]) == [("default", "1", A)]
    assert former([{"id": 1, "body": C, "comments": [{"reply_id": 2, "text": A}]}]) == [
        nothing,
        ("default", text_fingerprint(A), A),
    ]


@pytest.mark.parametrize(
    ("tag", "given", "expected"),
    [
        ("vi-VN", "zh", ("vi", False, None)),
        ("qht", "vi", ("vi", False, "qht")),
        ("qht", None, ("zh", True, "qht")),
        ("", "vi", ("vi", False, None)),
    ],
)
def test_a_tag_that_no_model_reads_gives_way(tmp_path, tag, given, expected):
    (tmp_path / "a.csv").write_text(f"text,lang\n{A},{tag}\n", "utf-8")
    posts = parse_posts(tmp_path / "a.csv", ReadOptions(given), UTC, lambda text, tag: "vi" if tag == "vi" else "zh")
    assert picked(posts, "lang", "lang_detected", "former_lang") == [expected]
