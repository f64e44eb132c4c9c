"""Pictures, in a form and size that a model accepts. A TIFF of several pages, such as a fax, is read as scans."""

import io
from functools import partial

import pi_heif
from PIL import Image, ImageOps

from gateway.content.documents.output import Extent, File, Note, Output, Picture, Scan, Section
from gateway.content.limits import TooLarge, note_progress

LONGEST_SIDE = 1568
_MAX_BYTES = 700_000
_MAX_PIXELS = 60_000_000
_ACCEPTED = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_ORIENTATION = 0x0112

pi_heif.register_heif_opener(decode_threads=0, thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = None  # judged in `_load`, once a JPEG has been set to decode at a smaller scale


def warm_up() -> None:
    Image.init()


def read(file: File) -> Output:
    if file.wanted.words:
        yield Note("A picture cannot be searched.")
        return
    image = _open(file.data)
    is_animated = getattr(image, "is_animated", False)
    if image.format == "TIFF" and is_animated:
        yield from _pages(image, file)
        return
    width, height = image.size
    _load(image)
    fits = max(width, height) <= LONGEST_SIDE and len(file.data) <= _MAX_BYTES
    if fits and image.format in _ACCEPTED and image.getexif().get(_ORIENTATION, 1) == 1:
        picture = Picture(file.data, _ACCEPTED[image.format])
    else:
        picture = as_jpeg(image)
        if is_animated:
            yield Note("Only the first frame is shown.", is_gap=False)
        if max(width, height) > LONGEST_SIDE:
            yield Note(f"Scaled down from {width}x{height}.", is_gap=False)
    yield Scan(lambda: picture)


def scaled(data: bytes) -> Picture:
    """A picture from inside a document. Raises OSError for one that has no reader."""
    image = _open(data)
    _load(image)
    return as_jpeg(image)


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=[*_ACCEPTED, "BMP", "TIFF", "AVIF", "HEIF"])


def _pages(image: Image.Image, file: File) -> Output:
    count = getattr(image, "n_frames", 1)
    yield Extent(page_count=count)
    for number in filter(file.wanted.has_page, range(1, count + 1)):
        image.seek(number - 1)
        _load(image)
        yield Section(f"Page {number}", page=number)
        yield Scan(partial(as_jpeg, image))


def _load(image: Image.Image) -> None:
    image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
    if image.width * image.height > _MAX_PIXELS:
        raise TooLarge(f"the picture has more than {_MAX_PIXELS // 1_000_000} million pixels")
    image.load()
    note_progress()


def as_jpeg(image: Image.Image) -> Picture:
    """The picture upright, on white, and small enough."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    scale = min(LONGEST_SIDE / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    smaller = (image if image.mode == mode else image.convert(mode)).resize(size, reducing_gap=2)
    upright = ImageOps.exif_transpose(smaller)
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright if mode == "RGBA" else None)
    for quality in (85, 60, 25):
        output = io.BytesIO()
        flat.save(output, "JPEG", quality=quality)
        if output.tell() <= _MAX_BYTES:
            break
    return Picture(output.getvalue(), "image/jpeg")
