"""Pictures, in a form and size that a model accepts."""

import io

from PIL import Image, ImageOps

from gateway.content.limits import TooLarge

_LONGEST_SIDE = 1568
_MAX_BYTES = 700_000
_MAX_PIXELS = 60_000_000
_ACCEPTED = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_ORIENTATION = 0x0112


def prepare(data: bytes) -> tuple[bytes, str, list[str]]:
    """The picture, its type, and notes if it is not the original."""
    Image.MAX_IMAGE_PIXELS = None  # judged below, once a JPEG has been set to decode at a smaller scale
    image = Image.open(io.BytesIO(data), formats=[*_ACCEPTED, "BMP", "TIFF", "AVIF"])
    width, height = image.size
    image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
    if image.width * image.height > _MAX_PIXELS:
        raise TooLarge(f"the picture has more than {_MAX_PIXELS // 1_000_000} million pixels")
    image.load()
    fits = max(width, height) <= _LONGEST_SIDE and len(data) <= _MAX_BYTES
    if fits and image.format in _ACCEPTED and image.getexif().get(_ORIENTATION, 1) == 1:
        return data, _ACCEPTED[image.format], []
    notes = ["Only the first page or frame is shown."] if getattr(image, "is_animated", False) else []
    smaller = image.convert("RGBA" if image.has_transparency_data else "RGB")
    smaller.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    if max(width, height) > _LONGEST_SIDE:
        notes.append(f"Scaled down from {width}x{height}.")
    return _jpeg(ImageOps.exif_transpose(smaller)), "image/jpeg", notes


def _jpeg(image: Image.Image) -> bytes:
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    for quality in (85, 60, 25):
        output = io.BytesIO()
        flat.save(output, "JPEG", quality=quality)
        if output.tell() <= _MAX_BYTES:
            break
    return output.getvalue()
