"""A figure as PNG, for a document with pages."""

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Picture
from mbdsl.figures.style import styled
from mbdsl.figures.svg import ignoring_missing_glyphs

PAGE_WIDTH, PAGE_HEIGHT = 6.6, 8.4  # inches, that a figure may take up
DPI = 200  # on the page
PAPER = 248
LEAST_SCALE = 0.75  # A figure that would have to shrink further to fit the height goes on to another page.


class Raster(NamedTuple):
    png: bytes
    width: float  # on the page, in inches


@styled()
def rasters(figure: Picture) -> tuple[Raster, ...]:
    """Without the title and notes, which are in the caption. There is one for each page."""
    (top, bottom), width = figure.body, figure.get_figwidth()
    scale = min(1, PAGE_WIDTH / width)
    if (fitting := PAGE_HEIGHT / (bottom - top)) >= LEAST_SCALE:
        scale = min(scale, fitting)
    figure.set_dpi(DPI * scale)
    for text in figure.caption_texts:
        text.set_visible(False)
    canvas = FigureCanvasAgg(figure)
    with ignoring_missing_glyphs():
        canvas.draw()  # type: ignore[no-untyped-call]
    # Type: ignore[no-untyped-call].
    whole = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    pixels = whole[round(top * figure.dpi) : round(bottom * figure.dpi)]
    return tuple(Raster(_png(page), width * scale) for page in _pages(pixels))


def _pages(pixels: Array) -> Iterator[Array]:
    """Each cut is made at the emptiest line of pixels near the foot of the page."""
    most = round(PAGE_HEIGHT * DPI) + 2
    while len(pixels) > most:
        first = most - DPI
        cut = first + int((pixels[first:most, :, :3] < 200).sum(axis=(1, 2)).argmin())
        yield pixels[:cut]
        pixels = pixels[cut:]
    yield pixels


def _png(pixels: Array) -> bytes:
    # A palette takes a quarter of the time to compress that full colour does, and a figure has few colours.
    image = Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE)
    # The palette holds averages, which leave the paper just off white.
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) >= PAPER] = 255
    image.putpalette(colours.ravel().tolist())
    image.save(content := BytesIO(), "png", compress_level=3)
    return content.getvalue()
