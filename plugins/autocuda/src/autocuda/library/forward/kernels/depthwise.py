"""A depthwise convolution with a stride of one, over images whose channels are last.

A thread owns one channel of a strip of columns, and walks down it. Its filter and the rows of
sums that are still open stay in registers, so a pixel is loaded once for up to 49 products.
"""

import triton
import triton.language as tl
from torch import Tensor

from ...cards import card_of

STRIP = 7  # tune: 4, 7, 8; the usual sides are multiples of 7
DEPTHWISE_WARPS = 4  # tune: 1, 2, 4
THREADS_PER_SM = 256  # tune: 128..1024 x2; with fewer, the strips are cut into bands


@triton.jit
def _pixels(at, left, width, CHANNELS: tl.constexpr, COUNT: tl.constexpr):
    found = ()
    for n in tl.static_range(COUNT):
        inside = (left + n).to(tl.uint32) < width.to(tl.uint32)  # a negative one is huge
        found += (tl.load(at + n * CHANNELS, inside, 0),)
    return found


@triton.jit
def _store(at, sums, FIRST: tl.constexpr, room, CHANNELS: tl.constexpr, STRIP: tl.constexpr):
    for n in tl.static_range(STRIP):
        tl.store(at + n * CHANNELS, sums[FIRST + n], n < room)


@triton.jit(do_not_specialize=["images", "height", "width", "band"])
def _depthwise(
    x, taps, bias, y, images, height, width, band,
    CHANNELS: tl.constexpr, SIZE: tl.constexpr, PAD: tl.constexpr,
    STRIP: tl.constexpr, THREADS: tl.constexpr,
):  # fmt: skip
    LAG: tl.constexpr = SIZE - 1 - PAD  # a row of the input completes the one so far above it
    new_height, new_width = height + PAD - LAG, width + PAD - LAG
    thread, strips = tl.program_id(0) * THREADS + tl.arange(0, THREADS), tl.cdiv(new_width, STRIP)
    channel, image = thread % CHANNELS, thread // CHANNELS // strips
    left, is_live = thread // CHANNELS % strips * STRIP, image < images
    room, reach = tl.where(is_live, new_width - left, 0), tl.where(is_live, width, 0)
    top = tl.program_id(1) * band
    bottom = tl.minimum(top + band, new_height)
    first, end = tl.maximum(top - PAD, 0), tl.minimum(bottom + LAG, height)
    x += ((image.to(tl.int64) * height + first) * width + left - PAD) * CHANNELS + channel
    y += ((image.to(tl.int64) * new_height + first - LAG) * new_width + left) * CHANNELS + channel

    start = tl.zeros((THREADS,), tl.float32)
    if bias is not None:
        start = tl.load(bias + channel).to(tl.float32)
    weights, sums = (), ()
    for n in tl.static_range(SIZE * SIZE):
        weights += (tl.load(taps + channel + n * CHANNELS).to(tl.float32),)
    for _ in tl.static_range((SIZE - 1) * STRIP):
        sums += (start,)
    coming = _pixels(x, left - PAD, reach, CHANNELS, STRIP + SIZE - 1)
    for row in range(first, end):
        pixels = coming
        x += width * CHANNELS
        coming = _pixels(
            x, left - PAD, tl.where(row + 1 < end, reach, 0), CHANNELS, STRIP + SIZE - 1
        )
        moved = ()
        for down in tl.static_range(SIZE):
            for n in tl.static_range(STRIP):
                total = sums[down * STRIP + n] if down < SIZE - 1 else start
                for tap in tl.static_range(SIZE):
                    total += (
                        pixels[n + tap].to(tl.float32) * weights[(SIZE - 1 - down) * SIZE + tap]
                    )
                moved += (total,)
        _store(y, moved, 0, tl.where(row - LAG >= top, room, 0), CHANNELS, STRIP)
        y += new_width * CHANNELS
        sums = moved[STRIP:]
    for down in tl.static_range(PAD):  # the rows that the padding below the image would complete
        is_own = (end - LAG + down >= top) & (end - LAG + down < bottom)
        _store(y, sums, down * STRIP, tl.where(is_own, room, 0), CHANNELS, STRIP)
        y += new_width * CHANNELS


def depthwise(x: Tensor, weight: Tensor, bias: Tensor | None, pad: int) -> Tensor:
    """`x` is images by height by width by channels. `pad` is less than the filter's side."""
    (images, height, width, channels), size = x.shape, weight.shape[-1]
    new_height, new_width = (each + 2 * pad - size + 1 for each in (height, width))
    y = x.new_empty(images, new_height, new_width, channels)
    threads, block = images * -(-new_width // STRIP) * channels, 32 * DEPTHWISE_WARPS
    bands = -(-card_of(x.device).multiprocessors * THREADS_PER_SM // threads)
    band = max(size, -(-new_height // bands))
    taps = weight.permute(2, 3, 1, 0).contiguous()  # so that a warp's loads are of one line
    _depthwise[-(-threads // block), -(-new_height // band)](
        x.contiguous(), taps, None if bias is None else bias.contiguous(), y,
        images, height, width, band, channels, size, pad, STRIP, block,
        num_warps=DEPTHWISE_WARPS, num_stages=1,
    )  # fmt: skip
    return y
