"""The tables of the crawl and of training. A change to a schema needs a new version and a migration."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec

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

_SOURCE = Column("source", TEXT, "The `source` column, else `--source`, else the recognised platform, else `default`.")
_POST_ID = Column("post_id", TEXT, "The post's id as an exact string, or a hash of its text if it has none.")
_LANG = Column("lang", TEXT, "ISO 639-1 code that routes the post; `und` if undetermined.")
_FILE = Column("file", TEXT, "Absolute path of the input file.")
_INGESTED_AT = Column("ingested_at", TIME, "When the file was read.")
_RUN_ID = Column("run_id", TEXT, "The Prefect flow run that wrote the row.")

POSTS = TableSpec(
    "posts",
    1,
    "Every revision of every ingested post. An edit adds a row.",
    ("source", "post_id", "revision"),
    (
        _SOURCE,
        _POST_ID,
        Column("revision", pa.int32(), "Counts from 1 in the order of arrival; the highest is the current one."),
        Column("text", TEXT, "The text, exactly as delivered."),
        _LANG,
        Column("lang_detected", pa.bool_(), "False if the file or `--lang` gave the language."),
        Column("bio", TEXT, "The author's biography.", nullable=True),
        Column("created_at", TIME, "When it was posted; null if absent, unreadable or ambiguous.", nullable=True),
        Column("created_at_raw", TEXT, "That time as the file spelled it.", nullable=True),
        Column("input_hash", TEXT, "Fingerprint of text and language; joins to `scores`."),
        Column("content_hash", TEXT, "Fingerprint of text, language and biography; tells revisions apart."),
        _FILE,
        _INGESTED_AT,
        _RUN_ID,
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
        _RUN_ID,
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
        _RUN_ID,
    ),
)

VERDICT = (
    Column("status", TEXT, "`ok`, `empty`, `unsupported_language` or `no_term`. Unless `ok`, the outputs are null."),
    Column(
        "score", pa.float64(), "The probability of hate or offence; for `reclaim`, of reclaimed use.", nullable=True
    ),
    Column("flagged", pa.bool_(), "Whether `score` reaches the threshold. Null for `reclaim`.", nullable=True),
    Column("spans", SPANS, "Offending stretches, from span models.", nullable=True),
    Column("quads", QUADS, "Target, argument, groups and hatefulness, from quadruple models.", nullable=True),
    Column("lexicon_hits", HITS, "Entries of the model's lexicon that occur in the post.", nullable=True),
    Column("reclaimed", pa.bool_(), "For `reclaim`: whether `score` reaches the threshold.", nullable=True),
    Column("scored_by", TEXT, "The tier that decided: `full` or `fast`.", nullable=True),
)

SCORES = TableSpec(
    "scores",
    1,
    "What each model version made of each post. Offsets are half-open code points into `posts.text`.",
    ("source", "post_id", "input_hash", "model", "model_version"),
    (
        _SOURCE,
        _POST_ID,
        Column("input_hash", TEXT, "That of the post. For `reclaim`, which reads the biography, its `content_hash`."),
        Column("model", TEXT, "Registered model name in MLflow."),
        Column("model_version", pa.int32(), "Its version."),
        *VERDICT,
        _LANG,
        Column("scored_at", TIME, "When the row was written."),
        _RUN_ID,
    ),
)

_EXAMPLE = Column("example", pa.int32(), "The post's position in its file of `splits` or `variants`.")
_GOLD = (
    Column("spans", SPANS, "Gold spans.", nullable=True),
    Column("quads", QUADS, "Gold quadruples; offsets are -1 where a string is not in the post.", nullable=True),
)

SPLITS = TableSpec(
    "splits",
    2,
    "Labelled posts with their side. One file per version of a data set.",
    ("split_id", "example"),
    (
        Column("split_id", TEXT, "Fingerprint of the labelled posts and the split settings; the file's name."),
        _EXAMPLE,
        Column("series", TEXT, "Fingerprint of the data set's name and the settings. Posts keep their side in it."),
        Column("corpus", TEXT, "The public corpus, or `own`."),
        Column("split", TEXT, "`train`, `validation` or `test`."),
        Column("text_key", TEXT, "Fingerprint of the text without case and spacing; duplicates share it."),
        Column("text", TEXT, "The post."),
        Column("score", pa.float64(), "1 if hateful or offensive, or for `reclaim` if reclaimed; else 0."),
        *_GOLD,
        Column("bio", TEXT, "The author's biography, for `reclaim`.", nullable=True),
        Column("lang", TEXT, "The post's language, for `reclaim`.", nullable=True),
        Column("term", TEXT, "The slur in question, for `reclaim`.", nullable=True),
        Column("group", TEXT, "Posts that share it stay on one side.", nullable=True),
    ),
)

VARIANTS = TableSpec(
    "variants",
    1,
    "Disguised copies of labelled posts, test suites, and texts for the fast tier. One file per version.",
    ("variants_id", "example"),
    (
        Column("variants_id", TEXT, "Fingerprint of split, lexicon, crawl sample and settings; the file's name."),
        Column("example", pa.int32(), "The text's position in this file."),
        Column("origin", pa.int32(), "The position in the split file of the post that it disguises.", nullable=True),
        Column("kind", TEXT, "The disguise; HateCheck's function and target; or `crawl` or `splice`."),
        Column("corpus", TEXT, "Where the post or the suite is from."),
        Column("split", TEXT, "The side; null for a text without a label.", nullable=True),
        Column("text_key", TEXT, "That of the post that it disguises, or else its own."),
        Column("text", TEXT, "The text."),
        Column("score", pa.float64(), "1 if hateful or offensive, else 0.", nullable=True),
        *_GOLD,
    ),
)

LEXICONS = TableSpec(
    "lexicons",
    1,
    "Terms with their evidence. One file per version of a lexicon.",
    ("lexicon_id", "form", "term"),
    (
        Column("lexicon_id", TEXT, "Fingerprint of the training posts, lists and settings; the file's name."),
        Column("term", TEXT, "The term, in NFKC and lower case."),
        Column("form", TEXT, "`syllable` or `word` (from spans), `phrase`, `allowed`, or `everyday` (no disguise)."),
        Column("lang", TEXT, "Language of the term."),
        Column("source", TEXT, "The corpora or lists that gave the term, joined by `+`."),
        Column("licence", TEXT, "The strictest licence among them."),
        Column("categories", pa.list_(TEXT), "The groups that the term is aimed at."),
        Column("definition", TEXT, "What it means.", nullable=True),
        Column("hateful_count", pa.int32(), "Occurrences in gold spans; for a phrase, hateful training posts with it."),
        Column("total_count", pa.int32(), "Occurrences in training posts; for a phrase, training posts with it."),
    ),
)

FEATURES = TableSpec(
    "features",
    2,
    "Model inputs, a row per window of a labelled post or a variant. Lists have an item per token unless noted.",
    ("features_id", "example", "window"),
    (
        Column("features_id", TEXT, "Fingerprint of split, lexicon, tokenizer and settings; the file's name."),
        _EXAMPLE,
        Column("window", pa.int32(), "The window's position in its post."),
        Column("input_ids", INTS, "Token ids, with the two special tokens."),
        Column("starts", INTS, "Where the token's unit starts in the original text."),
        Column("ends", INTS, "Where it ends. Special tokens and bare spaces have `ends` = `starts`."),
        Column("lexicon_mask", FLOATS, "Weight of the unit in the hated speech dictionary, 0 to 1.", nullable=True),
        Column("boundaries", INTS, "Place in a phrase: 0 outside, 1 first, 2 inside, 3 last, 4 alone.", nullable=True),
        Column("categories", FLOATS, "Five items per token: 1 for each group of its phrases.", nullable=True),
        Column("prior", FLOATS, "Five items per token: SLAF's attention gate.", nullable=True),
        Column("pinyin_ids", INTS, "Syllable and tone; 0 if the token has no reading.", nullable=True),
        Column("glyph_ids", INTS, "Code point to look up in `glyphs`; 0 for none.", nullable=True),
        Column("english_ids", INTS, "An item per English term in the window: its rank in the lexicon.", nullable=True),
        Column("sound_ids", INTS, "The token's sound without tone or accents, by rank; 0 for none.", nullable=True),
        Column("heard_ids", INTS, "The token that the sounds around it usually stand for.", nullable=True),
    ),
)

GLYPHS = TableSpec(
    "glyphs",
    1,
    "One bitmap per character of a features file.",
    ("glyphs_id", "glyph_id"),
    (
        Column("glyphs_id", TEXT, "Fingerprint of the features that point here; the file's name."),
        Column("glyph_id", pa.int32(), "The character's code point."),
        Column("bitmap", pa.binary(), "24 by 24 grey values, row by row."),
    ),
)
