"""Every table. To add columns to one, make them nullable and raise its version: the store migrates it."""

from uncloak.warehouse.tables.crawl import ALIASES, FILE_ROWS, INGESTS, POSTS, REJECTS, SNAPSHOTS, TOMBSTONES
from uncloak.warehouse.tables.review import PROPOSALS, REVIEW_SHEETS, REVIEWS, TERM_DECISIONS
from uncloak.warehouse.tables.scores import CHAMPIONS, NIGHTS, SCORES
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, LEXICONS, SPLITS, VARIANTS

APPENDED = (
    POSTS,
    REJECTS,
    INGESTS,
    SNAPSHOTS,
    FILE_ROWS,
    ALIASES,
    TOMBSTONES,
    SCORES,
    CHAMPIONS,
    NIGHTS,
    REVIEWS,
    REVIEW_SHEETS,
    PROPOSALS,
    TERM_DECISIONS,
)
"""The tables that grow by a file per commit."""
VERSIONED = (SPLITS, VARIANTS, LEXICONS, FEATURES, GLYPHS)
"""The tables that have a file per version."""
TABLES = (*APPENDED, *VERSIONED)
