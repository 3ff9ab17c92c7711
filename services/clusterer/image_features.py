"""Finds and decodes local images, and extracts their layout and VLAD descriptors.

No network requests are made.
"""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from hubbub.arrays import Floats
from hubbub.errors import InputError
from hubbub.services.clusterer.image_descriptors import ImageDescriptors
from hubbub.services.clusterer.model_files import ASSETS_DIRECTORY

IMAGE_FORMATS = ("JPEG", "PNG", "WEBP")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
MAX_IMAGE_BYTES = 50_000_000
MAX_IMAGE_PIXELS = 64_000_000
MIN_SIDE, MAX_SIDE = 16, 320  # pixels

THREAD_COUNT = 4  # each thread may hold one decoded image in memory
MAX_KEYPOINTS = 400
VLAD_DIMENSIONS = 512  # after random projection
BLOCKS, DIRECTIONS, SCALES = 4, 8, (64, 16)
HUE_BINS, SATURATION_VALUE_BINS = 12, 3
LAYOUT_DIMENSIONS = BLOCKS**2 * DIRECTIONS * len(SCALES) + HUE_BINS * SATURATION_VALUE_BINS**2


class ImageDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        paths = (
            path for path in sorted(self.root.rglob("*")) if path.suffix.lower() in IMAGE_SUFFIXES
        )
        files = [p for p in paths if p.is_file() and p.resolve().is_relative_to(self.root)]
        self._by_stem = {file.stem: file for file in files}
        self._by_path = {file.relative_to(self.root).as_posix(): file for file in files}

    def find_image(self, post_id: str, image: str) -> Path | None:
        """Return the file whose relative path ends `image`, or else whose stem is `post_id`."""
        segments = image.partition("?")[0].replace("\\", "/").split("/")[-20:]
        matches = (self._by_path.get("/".join(segments[start:])) for start in range(len(segments)))
        return next(filter(None, matches), self._by_stem.get(post_id))


def decode_image(path: Path) -> np.ndarray:
    """Return upright RGB pixels, at most MAX_SIDE per side. Size limits are checked first."""
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise InputError(f"file is larger than {MAX_IMAGE_BYTES // 10**6} MB")
    size_message = f"image has more than {MAX_IMAGE_PIXELS // 10**6} million pixels"
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            pixels = _downscale_image(image)
    except Image.DecompressionBombError:
        raise InputError(size_message) from None
    except (OSError, ValueError, SyntaxError):
        raise InputError("not a readable JPEG, PNG or WebP image") from None
    if min(pixels.shape[:2]) < MIN_SIDE:
        height, width = pixels.shape[:2]
        raise InputError(
            f"too small or too narrow: {width}x{height} pixels after downscaling; "
            f"expected at least {MIN_SIDE} per side"
        )
    return pixels


def _downscale_image(image: Image.Image) -> np.ndarray:
    if image.mode == "I;16":  # Pillow's conversion clips 16-bit values to white
        image = image.point(lambda value: value / 256)
    if image.mode != "RGB":  # palette images support only nearest-neighbour resizing
        image = image.convert("RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return np.asarray(ImageOps.exif_transpose(image))


def load_image_descriptors(
    paths: Sequence[Path | None], weight: float, on_error: Callable[[Path, str], None]
) -> ImageDescriptors:
    """Describe the images at `paths` (one entry per post).

    An invalid image is reported to `on_error`, and its post is treated as having no image.
    """
    files = list(dict.fromkeys(filter(None, paths)))
    layouts, vlads = (
        np.zeros((len(files), size), np.float32) for size in (LAYOUT_DIMENSIONS, VLAD_DIMENSIONS)
    )

    def process_file(row: int) -> str:
        try:
            layouts[row], vlads[row] = compute_descriptors(
                decode_image(files[row]), _load_codebook()
            )
        except InputError as error:
            return str(error)
        return ""

    # Pillow warns about large images and invalid metadata; `decode_image` validates both.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(THREAD_COUNT) as pool:
        errors = list(pool.map(process_file, range(len(files))))
    rows: dict[Path | None, int] = {}
    for row, (path, message) in enumerate(zip(files, errors, strict=True)):
        if message:
            on_error(path, message)
        else:
            rows[path] = row
    return ImageDescriptors(
        layouts, vlads, np.array([[rows.get(path, -1)] for path in paths]), weight
    )


def compute_descriptors(pixels: np.ndarray, codebook: Floats) -> tuple[Floats, Floats]:
    return compute_layout(pixels), compute_vlad(extract_local_features(pixels), codebook)


def compute_layout(pixels: np.ndarray) -> Floats:
    """Return GIST-like oriented energy on a coarse multiscale grid, plus a colour histogram."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    resized = (cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA) for side in SCALES)
    edges = np.sqrt(np.concatenate([_compute_oriented_energy(image) for image in resized]))
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    bins, ranges = (
        [HUE_BINS, SATURATION_VALUE_BINS, SATURATION_VALUE_BINS],
        [0, 180, 0, 256, 0, 256],
    )
    colours = np.sqrt(cv2.calcHist([hsv], [0, 1, 2], None, bins, ranges).ravel())
    return _normalize_vectors(
        np.concatenate([_normalize_vectors(edges - edges.mean()), 2 * _normalize_vectors(colours)])
    )


def extract_local_features(pixels: np.ndarray) -> Floats:
    """Return RootSIFT descriptors. SIFT's patent has expired; SURF's has not."""
    sift = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.02)
    _, descriptors = sift.detectAndCompute(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), None)
    return (
        np.zeros((0, 128), np.float32)
        if descriptors is None
        else _normalize_vectors(np.sqrt(descriptors))
    )


def compute_vlad(features: Floats, codebook: Floats) -> Floats:
    """Sum the residuals of `features` per nearest `codebook` centre, and project them randomly."""
    nearest = (features @ codebook.T - (codebook**2).sum(axis=1) / 2).argmax(axis=1)
    residuals = np.zeros_like(codebook)
    np.add.at(residuals, nearest, features - codebook[nearest])
    return _normalize_vectors(
        _normalize_vectors(residuals).ravel() @ _get_projection_matrix(codebook.size)
    )


def _compute_oriented_energy(grey: np.ndarray) -> Floats:
    dy, dx = np.gradient(grey)
    direction = np.round(np.arctan2(dy, dx) / np.pi * DIRECTIONS).astype(int) % DIRECTIONS
    row, column = np.indices(grey.shape) * BLOCKS // len(grey)
    bins = ((row * BLOCKS + column) * DIRECTIONS + direction).ravel()
    return _normalize_vectors(np.bincount(bins, np.hypot(dy, dx).ravel(), BLOCKS**2 * DIRECTIONS))


def _normalize_vectors(values: np.ndarray) -> Floats:
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-9)


@cache
def _get_projection_matrix(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((size, VLAD_DIMENSIONS), np.float32)


@cache
def _load_codebook() -> Floats:
    return np.load(ASSETS_DIRECTORY / "codebook.npy", allow_pickle=False).astype(np.float32)
