"""The tables of ingested posts and files."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.tables.columns import (
    LANG,
    POST_ID,
    RUN_ID,
    SOURCE,
    TEXT,
    TIME,
)

_FILE = Column("file", TEXT, "Absolute path of the input file.")
_INGESTED_AT = Column("ingested_at", TIME, "When the file was read.")
POSTS = TableSpec(
    "posts",
    2,
    "Every revision of every ingested post. An edit adds a row.",
    ("source", "post_id", "revision"),
    (
        SOURCE,
        POST_ID,
        Column("revision", pa.int32(), "Counts from 1 in the order of arrival; the highest is the current one."),
        Column("text", TEXT, "The text, exactly as delivered."),
        LANG,
        Column("lang_detected", pa.bool_(), "False if the file or `--lang` gave the language."),
        Column("bio", TEXT, "The author's biography.", nullable=True),
        Column("created_at", TIME, "When it was posted; null if absent, unreadable or ambiguous.", nullable=True),
        Column("created_at_raw", TEXT, "That time as the file spelled it.", nullable=True),
        Column("input_hash", TEXT, "Fingerprint of text and language; joins to `scores`."),
        Column("content_hash", TEXT, "Fingerprint of text, language and biography; tells revisions apart."),
        _FILE,
        _INGESTED_AT,
        RUN_ID,
        Column("author", TEXT, "Who posted it, as the file names them.", nullable=True),
        Column("thread", TEXT, "The id of the video, article or thread under which it was posted.", nullable=True),
        Column("parent", TEXT, "The id of the post that it replies to.", nullable=True),
        Column("url", TEXT, "Its web address.", nullable=True),
    ),
)
REJECTS = TableSpec(
    "rejects",
    1,
    "Input rows that could not become posts.",
    ("file", "line", "raw"),
    (
        _FILE,
        Column("line", pa.int64(), "Line on which the row starts; its number in Excel, Parquet and JSON arrays."),
        Column("reason", TEXT, "What is wrong with the row."),
        Column("raw", TEXT, "The start of the row."),
        _INGESTED_AT,
        RUN_ID,
    ),
)
INGESTS = TableSpec(
    "ingests",
    1,
    "One row per file read, written after its posts. `rows` = `posts` + `duplicates` + `rejects`.",
    ("delivery",),
    (
        Column("delivery", TEXT, "Fingerprint of the file's path, size and modification time, and the options."),
        _FILE,
        Column("rows", pa.int64(), "Rows in the file, not counting blank ones and headers."),
        Column("posts", pa.int64(), "Rows that were new or edited posts."),
        Column("duplicates", pa.int64(), "Rows that were already stored, forgotten or expired."),
        Column("rejects", pa.int64(), "Rows that could not become posts."),
        _INGESTED_AT,
        RUN_ID,
    ),
)


SNAPSHOTS = TableSpec(
    "snapshots",
    1,
    "What each input file held when it was read, written before its posts. It shows whether the file has only grown.",
    ("reading", "ingested_at"),
    (
        Column("reading", TEXT, "Fingerprint of the file's path and the options."),
        Column("size", pa.int64(), "Its size in bytes."),
        Column("sha256", TEXT, "The digest of those bytes."),
        Column("ingested_at", TIME, "As on the posts and rejects of that reading."),
    ),
)


TOMBSTONES = TableSpec(
    "tombstones",
    1,
    "What was forgotten or has expired, and is not ingested again.",
    ("key",),
    (
        Column("key", TEXT, "Fingerprint of a forgotten id, an expired revision, or a removed reject."),
        Column("removed_at", TIME, "When it was removed."),
    ),
)
