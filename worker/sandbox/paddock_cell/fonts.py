"""Gives matplotlib a font to fall back on for Chinese, Japanese and Korean text."""

import functools
import glob
import logging
import sys
from types import ModuleType
from typing import Any

_PLACES = (
    "/usr/share/fonts/*/noto/NotoSansCJK-Regular.ttc",
    "/usr/share/fonts/*/wqy/wqy-*.ttc",
    # This comes last, since it is a variable font, of which matplotlib can draw only the thinnest weight.
    f"{glob.escape(sys.prefix)}/fonts/NotoSansCJKsc-*",
)


def adapt_font_manager(module: ModuleType) -> None:
    """Scripts name the fonts of their authors' desktops, such as SimHei, so rcParams would not do."""
    fallback = next((path for place in _PLACES for path in sorted(glob.glob(place))), None)
    find = getattr(module.FontManager, "_find_fonts_by_props", None)  # from matplotlib 3.6
    if not fallback or not find:
        return

    @functools.wraps(find)
    def find_with_fallback(*args: Any, **options: Any) -> list[Any]:
        return [*find(*args, **options), fallback]

    module.FontManager._find_fonts_by_props = find_with_fallback
    # This warning comes once for each piece of text, and a glyph that no font has still gets its own.
    logging.getLogger(module.__name__).addFilter(lambda record: not str(record.msg).startswith("findfont: "))
