"""A behavior's picture, made small enough for a page or a terminal."""

import io

from evenhand import Image

LONGEST_SIDE = 800
COLUMNS, MOST_LINES = 72, 24
_SHADES = "#+-. "


def described(image: Image) -> str:
    return f"{image.media_type}, {len(image.data):,} bytes, SHA-256 {image.digest[:12]}"


def thumbnail(image: Image) -> Image:
    picture, data = image.opened(), io.BytesIO()
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(data, "JPEG", quality=80)
    return min(image, Image(data.getvalue(), "image/jpeg"), key=lambda one: len(one.data))


def sketch(image: Image) -> str:
    """In characters, which are about twice as tall as they are wide."""
    from PIL import ImageOps

    picture = image.opened().convert("L")
    scale = min(COLUMNS / picture.width, 2 * MOST_LINES / picture.height)
    width, height = max(1, round(picture.width * scale)), max(1, round(picture.height * scale / 2))
    levels = ImageOps.autocontrast(picture.resize((width, height))).tobytes()
    shades = "".join(_SHADES[level * len(_SHADES) // 256] for level in levels)
    return "\n".join(shades[start : start + width] for start in range(0, len(shades), width))
