"""The types, keys and columns that several tables share."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column

TEXT = pa.string()
TIME = pa.timestamp("us", "UTC")
INTS = pa.list_(pa.int32())
FLOATS = pa.list_(pa.float32())

POST = ["source", "post_id"]
INPUT = [*POST, "input_hash"]
"""The columns that name a post, and one text that it has had."""

_PLACE = [("start", pa.int32()), ("end", pa.int32()), ("text", TEXT)]
SPANS = pa.list_(pa.struct([*_PLACE, ("score", pa.float64())]))
QUADS = pa.list_(
    pa.struct(
        [
            ("target", pa.struct(_PLACE)),
            ("argument", pa.struct(_PLACE)),
            ("groups", pa.list_(TEXT)),
            ("hateful", pa.bool_()),
            ("score", pa.float64()),
        ]
    )
)
HITS = pa.list_(pa.struct([*_PLACE, ("term", TEXT), ("categories", pa.list_(TEXT)), ("disguise", TEXT)]))

SOURCE = Column("source", TEXT, "The `source` column, else `--source`, else the recognised platform, else `default`.")
POST_ID = Column("post_id", TEXT, "The post's id as an exact string, or a hash of its text if it has none.")
LANG = Column("lang", TEXT, "ISO 639-1 code that routes the post; `und` if undetermined.")
RUN_ID = Column("run_id", TEXT, "The Prefect flow run that wrote the row.")
