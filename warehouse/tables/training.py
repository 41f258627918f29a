"""The tables that training reads. Each has one file per version."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.tables.columns import (
    FLOATS,
    INTS,
    QUADS,
    SPANS,
    TEXT,
)

_EXAMPLE = Column("example", pa.int32(), "The post's position in its file of `splits` or `variants`.")
_GOLD = (
    Column("spans", SPANS, "Gold spans.", nullable=True),
    Column("quads", QUADS, "Gold quadruples; offsets are -1 where a string is not in the post.", nullable=True),
)
_EXPLANATION = (
    Column("kind", TEXT, "The kind of abuse, where it is known.", nullable=True),
    Column("groups", pa.list_(TEXT), "The groups that it attacks, where they are known.", nullable=True),
)
SPLITS = TableSpec(
    "splits",
    3,
    "Labelled posts with their split. One file per version of a data set.",
    ("split_id", "example"),
    (
        Column("split_id", TEXT, "Fingerprint of the labelled posts and the split settings; the file's name."),
        _EXAMPLE,
        Column("series", TEXT, "Fingerprint of the data set's name and the settings. Posts keep their split in it."),
        Column("corpus", TEXT, "The public corpus, `own`, `reviews` or `generated`."),
        Column("split", TEXT, "`train`, `validation` or `test`."),
        Column("text_key", TEXT, "Fingerprint of the text without case and spacing; duplicates share it."),
        Column("text", TEXT, "The post."),
        Column(
            "score",
            pa.float64(),
            "1 if abusive, or for `reclaim` if not derogatory; else 0. Between the two where labellers differ.",
        ),
        *_GOLD,
        Column("bio", TEXT, "The author's biography, for `reclaim`.", nullable=True),
        Column("lang", TEXT, "The post's language, for `reclaim`.", nullable=True),
        Column("term", TEXT, "The slur in question, for `reclaim`.", nullable=True),
        Column("group", TEXT, "Posts that share it stay in one split.", nullable=True),
        *_EXPLANATION,
    ),
)
VARIANTS = TableSpec(
    "variants",
    1,
    "Disguised copies of labelled posts, and texts for the fast tier. One file per version.",
    ("variants_id", "example"),
    (
        Column("variants_id", TEXT, "Fingerprint of split, lexicon, crawl sample and settings; the file's name."),
        Column("example", pa.int32(), "The text's position in this file."),
        Column("origin", pa.int32(), "The position in the split file of the post that it disguises.", nullable=True),
        Column("kind", TEXT, "The disguise; or `crawl`, `clause`, `generated` or `splice`."),
        Column("corpus", TEXT, "Where the post is from."),
        Column("split", TEXT, "The split; null for a text without a label.", nullable=True),
        Column("text_key", TEXT, "That of the post that it disguises, or else its own."),
        Column("text", TEXT, "The text."),
        Column("score", pa.float64(), "1 if hateful or offensive, else 0.", nullable=True),
        *_GOLD,
    ),
)
LEXICONS = TableSpec(
    "lexicons",
    2,
    "Terms with their evidence. One file per version of a lexicon.",
    ("lexicon_id", "form", "term"),
    (
        Column("lexicon_id", TEXT, "Fingerprint of the training posts, lists and settings; the file's name."),
        Column("term", TEXT, "The term, in NFKC and lower case."),
        Column(
            "form",
            TEXT,
            "`syllable` or `word` (from spans), `phrase`, `allowed`, `everyday` (no disguise), or `always_flag`.",
        ),
        Column("lang", TEXT, "Language of the term."),
        Column("source", TEXT, "The corpora or lists that gave the term, joined by `+`."),
        Column("licence", TEXT, "The strictest licence among them."),
        Column("categories", pa.list_(TEXT), "The groups that the term is aimed at."),
        Column("definition", TEXT, "What it means.", nullable=True),
        Column("hateful_count", pa.int32(), "Occurrences in gold spans; for a phrase, hateful training posts with it."),
        Column("total_count", pa.int32(), "Occurrences in training posts; for a phrase, training posts with it."),
        Column("kind", TEXT, "The kind of abuse that the term is.", nullable=True),
        Column("ambiguous", pa.bool_(), "Whether it also has an everyday sense.", nullable=True),
        Column("spelling_of", TEXT, "The term that this one disguises.", nullable=True),
    ),
)
FEATURES = TableSpec(
    "features",
    3,
    "Model inputs, a row per window of a labelled post or an extra text. Lists have an item per token unless noted.",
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
        Column("hit_ids", INTS, "1 in a hit that may be harmless, 2 in any other hit, else 0.", nullable=True),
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
