"""An inbox that an earlier release ingested is read under today's export profiles."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import polars as pl
import pytest

from support.releases import RELEASES, recorded, unpack
from support.stored import deliver, ingest, no_grace, stored, write  # noqa: F401
from uncloak.warehouse.crawl.aliases import with_stored_identity
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.tombstones import add_tombstones, remove_rows
from uncloak.warehouse.current import current_posts
from uncloak.warehouse.maintenance.retention import expire
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.review import REVIEWS

TWEET, WEIBO = "1800000000000000002", "5200000000000002"


@cache
def unpacked(release, folder):
    return unpack(release, folder / release)


@pytest.fixture
def old_home(warehouse, tmp_path_factory):
    """Restores a release's home. Returns its inbox's files, newest first, as if a copy had mixed up their times."""
    return partial(restore, warehouse, tmp_path_factory.getbasetemp())


def restore(warehouse, folder, release="0.3.1"):
    for part in ("inbox", "warehouse"):
        shutil.copytree(unpacked(release, folder) / part, warehouse.home.root / part)
    return input_files([warehouse.home.inbox])[::-1]


def as_of_first_release(warehouse):
    for table in ("snapshots", "file_rows"):
        shutil.rmtree(warehouse.root / table)


def current(warehouse, post_id):
    return current_posts(warehouse).filter(post_id=post_id).collect().row(0, named=True)


@pytest.mark.parametrize("release", RELEASES)
def test_the_same_posts_stay_once_each(warehouse, old_home, release):
    files, columns = old_home(release), (*INPUT, "revision", "text", "content_hash")
    before = stored(warehouse, *columns)
    for _ in range(2):
        counts = ingest(warehouse, *(write(file, file.read_bytes()) for file in files), route=lambda *_: "und")
        assert (counts.posts, counts.rejects) == (0, 1)
        assert stored(warehouse, *columns) == before
    assert len(stored(warehouse, "line", spec=REJECTS)) == 1
    assert not set(recorded(release)["forgotten"]) & {post_id for _, post_id, *_ in before}
    tweet = current(warehouse, TWEET)
    source = "Twitter Web App" if release < "0.4" else "twitter"  # As that release read it.
    assert (tweet["source"], tweet["thread"], tweet["parent"]) == (source, *["1800000000000000001"] * 2)
    assert tweet["author"] in ("902", "user2")
    assert tweet["url"].endswith(TWEET)


@pytest.mark.parametrize(("release", "name"), [("0.3.1", "forum-1.csv"), ("0.3.1", "old.csv"), ("0.1.0", "old.csv")])
def test_an_old_file_undoes_no_edit_until_it_has_the_row_anew(warehouse, old_home, release, name):
    old_home(release)
    file = (warehouse.home.inbox / "forum-1.csv").rename(warehouse.home.inbox / name)
    content = file.read_text() + "late,,a late post\n"
    (harmless,) = (line for line in content.splitlines(keepends=True) if line.startswith("f18"))
    assert deliver(warehouse, file, content).posts == 1
    assert deliver(warehouse, file, content + harmless).posts == 1
    assert current(warehouse, "f18")["text"] in harmless


def test_rows_appended_before_the_upgrade_count(warehouse, old_home):
    old_home()
    file = warehouse.home.inbox / "forum-1.csv"
    content = file.read_text()
    (harmless,) = (line for line in content.splitlines(keepends=True) if line.startswith("f18"))
    assert deliver(warehouse, file, f"{content}{harmless}f21,2026-03-03,edited\n").posts == 2


def test_a_later_edit_is_a_revision_of_the_stored_post_and_forget_reaches_it(warehouse, old_home):
    old_home()
    export = (warehouse.home.inbox / "weibo/4242.json").read_text()
    file = warehouse.home.inbox / "weibo/later.json"
    assert deliver(warehouse, file, export.replace("我看楼主是沸物啊", "改过了")).posts == 1
    post = current(warehouse, WEIBO)
    assert (post["source"], post["revision"], post["text"]) == ("HUAWEI Mate 60", 2, "改过了")

    named = with_stored_identity(warehouse, pl.LazyFrame({"source": ["weibo"], "post_id": [WEIBO]})).collect()
    with warehouse.lock():
        add_tombstones(warehouse, named, POST)
        assert remove_rows(warehouse, named)["posts"] == 2
    plain = json.dumps({"source": "weibo", "id": WEIBO, "text": "又改了"})
    assert deliver(warehouse, file.with_suffix(".jsonl"), plain).posts == 0


def test_nothing_forgotten_or_expired_comes_back(warehouse, old_home):
    files = old_home()
    with warehouse.lock():
        expire(warehouse, datetime.now(UTC) + timedelta(days=36_500))
    reviewed = stored(warehouse, *INPUT)
    assert ingest(warehouse, *files, route=lambda *_: "und").posts == 0
    copies = [write(file.with_stem(f"{file.stem}-copy"), file.read_bytes()) for file in files[::-1]]
    assert ingest(warehouse, *copies, route=lambda *_: "und").posts == 0
    assert stored(warehouse, *INPUT) == reviewed


def test_only_a_post_that_no_model_has_read_gets_todays_language(warehouse, old_home):
    files = old_home()
    before = dict(stored(warehouse, "text", "lang"))
    assert ingest(warehouse, *files, route=lambda text, tag: tag or ("zh" if text else "und")).posts == 0
    assert dict(stored(warehouse, "text", "lang")) == before | {"Der Zug kommt später": "zh"}


def test_comments_that_were_stored_under_their_threads_id_come_apart(warehouse):
    file = warehouse.home.inbox / "a.csv"
    deliver(warehouse, file, "post_id,commentId,content\n7,1,first\n7,2,second\n", id_column="post_id")
    as_of_first_release(warehouse)
    assert deliver(warehouse, file, file.read_text() + "7,3,third\n").posts == 2
    assert deliver(warehouse, file, file.read_text() + "7,2,edited\n").posts == 1
    texts = dict(current_posts(warehouse).select("post_id", "text").collect().rows())
    assert texts == {"1": "first", "7": "edited", "3": "third"}


def test_a_title_is_read_unless_that_would_undo_an_edit_or_a_review(warehouse):
    deliver(warehouse, file := warehouse.home.inbox / "a.csv", "id,text\n1,plain\n2,edited\n3,reviewed\n")
    deliver(warehouse, file.with_stem("b"), "id,text\n2,abuse\n")
    review = {"source": "default", "post_id": "3", "input_hash": "", "hateful": True, "words": [], "groups": []}
    with warehouse.lock():
        warehouse.append(REVIEWS, REVIEWS.from_rows([review | {"reviewed_at": datetime.now(UTC)}]))
    as_of_first_release(warehouse)
    for _ in range(2):
        deliver(warehouse, file, "id,title,text\n1,Title,plain\n2,Title,edited\n3,Title,reviewed\n")
        assert stored(warehouse, "post_id", "text")[3:] == [("2", "abuse"), ("1", "Title\nplain")]
