"""Reading the pictures that behaviors name."""

import binascii
import io
import warnings
from base64 import b64decode
from pathlib import Path

from evenhand.errors import ConfigError
from evenhand.inputs.files import read_bytes
from evenhand.transcript import Image

MAX_IMAGE_BYTES = 20 * 2**20
MAX_PIXELS = 50_000_000
MAX_BYTES_IN_ALL = 2**30
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class ImageFiles:
    """The pictures that one table names, relative to its folder. Each is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0
        self._known: dict[str, Image] = {}

    def read(self, name: str, where: str) -> Image | None:
        """From a path or a `data:` URL. None for an empty cell."""
        if not (name := name.strip()):
            return None
        if name not in self._known:
            try:
                self._known[name] = self._image(name)
            except ConfigError as error:
                raise ConfigError(f"{where}: {error}") from error
        return self._known[name]

    def _image(self, name: str) -> Image:
        if name.startswith(("http://", "https://")):
            raise ConfigError(f"the image {name!r:.80} is not fetched. Save it, and name the file.")
        if name.startswith("data:"):
            data, name = _decoded(name), "its data: URL"
        else:  # A table that was saved on Windows names its files with backslashes.
            path = self._folder / Path(name.replace("\\", "/")).expanduser()
            data, name = read_bytes(path, MAX_IMAGE_BYTES), str(path)
        self._size += len(data)
        if self._size > MAX_BYTES_IN_ALL:
            raise ConfigError(f"the images pass the limit of {MAX_BYTES_IN_ALL >> 20} MiB in all")
        return Image(data, _media_type(data, name))


def _decoded(url: str) -> bytes:
    try:
        data = b64decode(url.partition(",")[2].encode(errors="replace"))
    except binascii.Error:
        raise ConfigError("its data: URL is not in base64") from None
    if len(data) > MAX_IMAGE_BYTES:
        raise ConfigError(f"its image is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    return data


def _media_type(data: bytes, name: str) -> str:
    """The picture is decoded in full, since a model would take a broken one for a blank."""
    import PIL.Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture,
        ):
            if picture.width * picture.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            picture.load()
    except PIL.Image.DecompressionBombError:
        raise ConfigError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        raise ConfigError(f"{name} is not a whole PNG, JPEG, GIF or WebP image") from error
    # MPO is the JPEG of many phones.
    return f"image/{str(picture.format).replace('MPO', 'JPEG').lower()}"
