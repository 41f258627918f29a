"""The layout of a featurizer's folder, which travels from the warehouse through training into the bundle."""

from pathlib import Path


class FeaturizerFiles:
    """The places in a featurizer's folder."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = folder / "tokenizer"
        self.lexicon = folder / "lexicon.parquet"
        self.glyphs = folder / "glyphs.parquet"
        self.pinyin = folder / "pinyin.json"
        self.shapes = folder / "shapes.json"
        self.sounds = folder / "hearing.npz"
        self.pinned = folder / "pinned"
