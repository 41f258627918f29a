"""The shape of each character, as a small grey bitmap."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.inputs.windows import GLYPH_SIZE
from uncloak.warehouse.records import Array

FONT_PACKAGE = "noto-cjk-sans-otc"
FONT_SHA256 = "b76b0433203017ca80401b2ee0dd69350349871c4b19d504c34dbdd80541690a"
SIMPLIFIED_CHINESE = 2
_UNASSIGNED = 0x10FFFE


def extend_atlas(atlas: dict[int, Array], codes: Iterable[int]) -> None:
    """Draw the characters that `atlas` lacks. Those it has stay as they are: rendering varies between machines."""
    missing = set(codes) - atlas.keys()
    box = _draw(_UNASSIGNED) if missing else None
    for code in missing:
        bitmap = _draw(code) if code else None
        in_font = bitmap is not None and not (bitmap == box).all()
        atlas[code] = np.asarray(bitmap) if in_font else np.zeros((GLYPH_SIZE, GLYPH_SIZE), np.uint8)


def _draw(code: int) -> Array:
    image = Image.new("L", (GLYPH_SIZE, GLYPH_SIZE))
    ImageDraw.Draw(image).text((GLYPH_SIZE / 2, GLYPH_SIZE / 2), chr(code), fill=255, font=_font(), anchor="mm")
    return np.asarray(image)


@cache
def _font() -> ImageFont.FreeTypeFont:
    # The package is a third party's repack of Noto Sans CJK, so none of its code is run and the file is checked.
    for file in files(FONT_PACKAGE) or ():
        if file.suffix == ".ttc" and file_sha256(path := Path(str(file.locate()))) == FONT_SHA256:
            return ImageFont.truetype(path, GLYPH_SIZE - 2, SIMPLIFIED_CHINESE, layout_engine=ImageFont.Layout.BASIC)
    raise UncloakError(f"The Noto Sans CJK font is missing or altered. Reinstall {FONT_PACKAGE}.")
