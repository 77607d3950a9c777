"""Scenes of discs and boxes: a clean picture in a grid's states, and a stereo pair with its true disparities."""

import numpy as np

from hdscale.declarations.shared import Size
from hdscale.execution.budget import require_memory
from hdscale.execution.running import choose_runtime
from hdscale.simulate.options import StereoOptions
from hdscale.simulate.output import Outputs, Simulation, deliver_matrix, draw_dense_matrix, label_states
from hdscale.store.labels import make_axis
from hdscale.store.matrix import DenseMatrix

_PICTURE_PIXEL_BYTES = 13
_STEREO_PIXEL_BYTES = 80


def draw_clean_picture(shape: tuple[int, int], states: int, seed: int, memory_limit: Size | None) -> np.ndarray:
    """About a dozen shapes on a background, each in one of the states."""
    height, width = shape
    require_memory(memory_limit, _PICTURE_PIXEL_BYTES * height * width, f"a picture of {height:,} x {width:,}")
    generator = np.random.default_rng(seed)
    # In a binary picture, every third shape has the background's state and so cuts a hole in the others.
    levels = np.arange(12) % 3 > 0 if states == 2 else np.append(states // 4, generator.integers(states, size=12))
    return _paint_shapes(height, width, levels.astype(np.int16), generator)


def simulate_stereo(options: StereoOptions, outputs: Outputs, memory_limit: Size | None) -> Simulation:
    """Draw two views of one scene, and the disparity of each pixel of the left view."""
    height, width = shape = options.height, options.width
    require_memory(memory_limit, _STEREO_PIXEL_BYTES * height * width, f"two views of {height:,} x {width:,}")
    views, disparity = _draw_views(options)
    pair = DenseMatrix(
        array=views.reshape(2, -1),
        rows=make_axis(["left", "right"]),
        columns=make_axis(height * width),
        dims=("view", "y", "x"),
        row_shape=shape,
    )
    states = draw_dense_matrix(disparity.__getitem__, shape, np.int16, out=outputs.states, memory_limit=memory_limit)
    with choose_runtime(memory_limit) as runtime:
        return Simulation(deliver_matrix(pair, outputs.data, runtime.local.budget), label_states(states))


def _draw_views(options: StereoOptions) -> tuple[np.ndarray, np.ndarray]:
    """The two noisy views, and the disparities, with -1 for a pixel that the right view does not show."""
    from scipy.ndimage import gaussian_filter

    height, width = options.height, options.width
    generator = np.random.default_rng(options.seed)
    layers = np.linspace(1, options.disparities - 1, 7).round().astype(np.int16)
    disparity = _paint_shapes(height, width, layers, generator)
    texture = gaussian_filter(generator.normal(size=(2, height, width)), (0, 1, 1))
    left, right = 110 + 110 * texture + 30 * np.sin(2.0 * disparity)

    # Layers are copied into the right view from the farthest to the nearest, so that near ones hide far ones.
    column = np.arange(width)
    right_disparity = np.full((height, width), -1)
    for layer in layers:
        y, x = np.nonzero((disparity == layer) & (column >= layer))
        right[y, x - layer] = left[y, x]
        right_disparity[y, x - layer] = layer
    is_visible = np.take_along_axis(right_disparity, np.maximum(column - disparity, 0), 1) == disparity
    views = generator.normal([left, right], options.noise).clip(0, 255).round().astype(np.uint8)
    return views, np.where(is_visible & (column >= disparity), disparity, -1)


def _paint_shapes(height: int, width: int, levels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A background of the first level, and on it a random disc or box of each further level in turn."""
    image = np.full((height, width), levels[0])
    y, x = np.ogrid[:height, :width]
    for level in levels[1:]:
        down = abs(y - generator.uniform(0.1, 0.9) * height)
        across = abs(x - generator.uniform(0.1, 0.9) * width)
        half_height, half_width = generator.uniform(0.08, 0.22, 2) * min(height, width)
        if generator.random() < 0.5:
            image[np.hypot(down, across) < half_height] = level
        else:
            image[(down < half_height) & (across < half_width)] = level
    return image
