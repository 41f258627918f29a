"""Every table. A change to a table's columns needs a new format version."""

from uncloak.warehouse.tables.crawl import INGESTS, POSTS, REJECTS, SNAPSHOTS, TOMBSTONES
from uncloak.warehouse.tables.review import PROPOSALS, REVIEW_SHEETS, REVIEWS, TERM_DECISIONS
from uncloak.warehouse.tables.scores import CHAMPIONS, NIGHTS, SCORES
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, LEXICONS, SPLITS, VARIANTS

TABLES = (
    POSTS,
    REJECTS,
    INGESTS,
    SNAPSHOTS,
    TOMBSTONES,
    SCORES,
    CHAMPIONS,
    NIGHTS,
    REVIEWS,
    REVIEW_SHEETS,
    PROPOSALS,
    TERM_DECISIONS,
    SPLITS,
    VARIANTS,
    LEXICONS,
    FEATURES,
    GLYPHS,
)
