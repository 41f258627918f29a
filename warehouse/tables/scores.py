"""The tables that a scoring run writes."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.tables.columns import (
    HITS,
    LANG,
    POST_ID,
    QUADS,
    RUN_ID,
    SOURCE,
    SPANS,
    TEXT,
    TIME,
)

UNSUPPORTED, FAILED = "unsupported_language", "failed"
VERSION = ["model", "model_version", "model_digest"]
"""The columns that name a model version."""
WHY_LIFTED = "Flagged only for slurs that are not derogatory here: "
"""The reason that a verdict gives for a lifted flag. The slurs follow."""

_DIGEST = Column(
    "model_digest",
    TEXT,
    "Fingerprint of that version's content. In rows of older releases it is null until the next run, and `unknown` if "
    "the version had left the registry by then.",
    nullable=True,
)
QUOTED = pa.list_(pa.struct([*SPANS.value_type, pa.field("flagged", pa.bool_())]))
VERDICT = (
    Column(
        "status",
        TEXT,
        "`ok`, `empty`, `unsupported_language`, `no_term`, or `failed` if the model raised an error. Unless `ok`, the "
        "outputs are null, but a bare repost is `empty` and has `quoted` and `lexicon_hits`.",
    ),
    Column(
        "score",
        pa.float64(),
        "The probability of hate or offence; for `reclaim`, that the post's slurs are not derogatory.",
        nullable=True,
    ),
    Column("flagged", pa.bool_(), "Whether `score` reaches the threshold. Null for `reclaim`.", nullable=True),
    Column("spans", SPANS, "Offending stretches, from span models.", nullable=True),
    Column("quads", QUADS, "Target, argument, groups and hatefulness, from quadruple models.", nullable=True),
    Column("lexicon_hits", HITS, "Entries of the model's lexicon that occur in the post.", nullable=True),
    Column("reclaimed", pa.bool_(), "For `reclaim`: whether `score` reaches the threshold.", nullable=True),
    Column("scored_by", TEXT, "The tier that decided: `full` or `fast`.", nullable=True),
    Column("kind", TEXT, "`threat`, `group_attack`, `insult` or `swearing`.", nullable=True),
    Column("groups", pa.list_(TEXT), "Whom the post attacks.", nullable=True),
    Column("quoted", QUOTED, "Its quoted or reposted parts, each scored on its own.", nullable=True),
    Column(
        "rests_on",
        pa.list_(TEXT),
        "The slurs of a flagged post that is no threat, if it would pass with neutral names in their place.",
        nullable=True,
    ),
    Column(
        "harmless_slurs",
        pa.list_(TEXT),
        "For `reclaim`: the post's slurs, if `score` reaches `dual.lift` both with and without the biography.",
        nullable=True,
    ),
)
SCORES = TableSpec(
    "scores",
    3,
    "What each model version made of each post. Offsets are half-open code points into `posts.text`.",
    ("source", "post_id", "input_hash", *VERSION),
    (
        SOURCE,
        POST_ID,
        Column("input_hash", TEXT, "That of the post. For `reclaim`, which reads the biography, its `content_hash`."),
        Column("model", TEXT, "Registered model name in MLflow."),
        Column("model_version", pa.int32(), "Its version."),
        *VERDICT,
        LANG,
        Column("scored_at", TIME, "When the row was written."),
        RUN_ID,
        _DIGEST,
        Column(
            "trial",
            pa.bool_(),
            "True in rows of `score FILE --model`, which are never current. Null in those of older releases.",
            nullable=True,
        ),
    ),
)


CHAMPIONS = TableSpec(
    "champions",
    2,
    "The model versions in production. A run that finds them changed adds a row for each, all with one `since`.",
    ("since", "model"),
    (
        Column("model", TEXT, "Registered model name in MLflow."),
        Column("model_version", pa.int32(), "Its champion."),
        Column("since", TIME, "When a run first scored with this set of champions."),
        Column("run_id", TEXT, "That Prefect flow run."),
        _DIGEST,
    ),
)


_COUNT = pa.int64()
_AUDIT = pa.struct([("checked", _COUNT), ("disagreed", _COUNT), ("passed", pa.bool_())])
_MODEL = pa.struct(
    [
        ("model", TEXT),
        ("model_version", pa.int32()),
        ("scored", _COUNT),
        ("flagged", _COUNT),
        ("backlog", _COUNT),
        ("audit", _AUDIT),
    ]
)
NIGHTS = TableSpec(
    "nights",
    2,
    "One row per run of `score-posts`. It is written when the run begins, and filled in when it ends.",
    ("run_id",),
    (
        Column("run_id", TEXT, "The Prefect flow run."),
        Column("started_at", TIME, "When it began."),
        Column("finished_at", TIME, "When it ended. Null while it is at work, and if it was killed.", nullable=True),
        Column("inbox", pa.bool_(), "Whether it was like the nightly: the inbox, scored by the champions."),
        Column("rows", _COUNT, "Rows in the files that it read: `posts` + `duplicates` + `rejects`."),
        Column("posts", _COUNT, "Rows that were new or edited posts."),
        Column("duplicates", _COUNT, "Rows that were already stored."),
        Column("rejects", _COUNT, "Rows that went to `rejects`."),
        Column("scored", _COUNT, "Rows with status `ok` that it added to `scores`, over all models."),
        Column("flagged", _COUNT, "Posts that it flagged. Where several champions read one, the deciding row counts."),
        Column("backlog", _COUNT, "Posts left for the next run, summed over the models."),
        Column(
            "models",
            pa.list_(_MODEL),
            "The rows scored, flagged and left of each version, and the audit of its fast tier: null if it has none; "
            "unless `passed`, the full model scored alone.",
        ),
        Column(
            "problems",
            pa.list_(TEXT),
            "Each file, post, model or step that failed. With any, the run fails.",
        ),
    ),
)
