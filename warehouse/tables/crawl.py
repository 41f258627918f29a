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

_FILE = Column("file", TEXT, "The input file: `inbox/` and its path there, or else its absolute path.")
_INGESTED_AT = Column("ingested_at", TIME, "When the file was read. The rows of one delivery share it.")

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
    "One row per delivery (a file at one read), written last. `rows` = `posts` + `duplicates` + `rejects`.",
    ("delivery",),
    (
        Column("delivery", TEXT, "Fingerprint of the file's name, size and modification time, and how it was read."),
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
    2,
    "The bytes of each delivery, written before its posts. They show whether a file has grown or was renamed.",
    ("reading", "ingested_at"),
    (
        Column("reading", TEXT, "Fingerprint of the options and export profiles with which the file was read."),
        Column("size", pa.int64(), "Its size in bytes."),
        Column("sha256", TEXT, "The digest of those bytes."),
        _INGESTED_AT,
        Column("file_id", TEXT, "Shared by a file's deliveries, whatever its name. Null before 0.4.", nullable=True),
        Column("file", TEXT, "Its name, as in `ingests`. Null before 0.4.", nullable=True),
        Column("modified_ns", pa.int64(), "Its modification time, in Unix nanoseconds.", nullable=True),
        Column("first_row", pa.int64(), "The `row_hash` of its first post.", nullable=True),
    ),
)
FILE_ROWS = TableSpec(
    "file_rows",
    1,
    "The rows that each file held at its last delivery. They make no revision when it delivers them again.",
    ("file_id", "row_hash", "occurrence"),
    (
        Column("file_id", TEXT, "The file; joins to `snapshots`."),
        Column("row_hash", pa.int64(), "Hash of the row's source, id, text, biography, time and given language."),
        Column("occurrence", pa.uint32(), "Counts the file's identical rows, from 1."),
    ),
)
ALIASES = TableSpec(
    "aliases",
    1,
    "Posts that an earlier release or profile stored under another source or id than today's profiles give them.",
    ("alias_source", "alias_id"),
    (
        Column("source", TEXT, "The source under which the post is stored."),
        Column("post_id", TEXT, "The id under which it is stored."),
        Column("alias_source", TEXT, "Its source by today's profiles."),
        Column("alias_id", TEXT, "Its id by today's profiles."),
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
