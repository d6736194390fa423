"""What turns flat, inked shapes into a painting or an engraving: brushwork, light, depth of field and fine shading."""

from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated.strokes import Colour, Palette, flat, smooth_noise, warped
from komatrain.geometry import Array


def dabs(rng: Random, noise: np.random.Generator, canvas: Array, palette: Palette, pen: float) -> None:
    """Heaps of things of every size, the small ones commonest, as in a photograph. Leaves, crowds, rubble."""
    height, width = canvas.shape[:2]
    count = rng.choice([40, 120, 350])
    middle = noise.uniform(0, 1, 2) * (width, height)
    places = noise.normal(middle, np.multiply((width, height), noise.uniform(0.1, 0.6, 2)), (count, 2))
    radii = np.sort(pen * rng.uniform(2, 9) / noise.uniform(0.001, 1, count) ** 0.5)[::-1]
    bases = np.array([palette.fill(rng) for _ in range(rng.randint(2, 5))])
    colours = (bases[noise.integers(0, len(bases), count)] * noise.uniform(0.55, 1.3, (count, 1))).clip(0, 255)
    angles = noise.normal(rng.uniform(0, 180), rng.choice([5, 25, 90]), count)
    thinness = noise.uniform(rng.choice([0.08, 0.5]), 1, count) * rng.choice([0.4, 1])
    rim = rng.choice([0, 0, 0.3, 1.6])
    for place, radius, colour, angle, thin in zip(places.tolist(), radii, colours, angles, thinness, strict=True):
        shape = (place, (2 * radius, 2 * radius * thin), angle)
        cv2.ellipse(canvas, shape, colour.tolist(), -1)
        if rim:
            cv2.ellipse(canvas, shape, (colour * rim).tolist(), 1, cv2.LINE_AA)


def _fractal(noise: np.random.Generator, height: int, width: int, cell: float) -> Array:
    """Noise at three scales, the coarsest strongest."""
    coarse, middle, fine = (smooth_noise(noise, height, width, max(1.5, cell / step)) for step in (1, 4, 16))
    return cv2.addWeighted(cv2.addWeighted(coarse, 0.65, middle, 0.35, 0), 0.85, fine, 0.15, 0)


def _out_of_focus(rng: Random, noise: np.random.Generator, canvas: Array, pen: float) -> Array:
    height, width = canvas.shape[:2]
    shrink = max(2, round(pen * rng.uniform(2, 10)))
    small = cv2.resize(canvas, (width // shrink + 1, height // shrink + 1), interpolation=cv2.INTER_LINEAR)
    soft = cv2.resize(cv2.blur(small, (3, 3)), (width, height))
    sharpness = smooth_noise(noise, height, width, pen * 160).astype(np.float32) / 255
    return cv2.blendLinear(canvas, soft, sharpness, (1.02 - sharpness) * rng.choice([0.1, 0.5, 2]))


def painted(
    rng: Random, noise: np.random.Generator, canvas: Array, palette: Palette, pen: float, distant: bool
) -> Array:
    height, width = canvas.shape[:2]
    if distant:
        canvas = _out_of_focus(rng, noise, canvas, pen)
    else:
        canvas = warped(rng, canvas, pen * rng.uniform(15, 60), pen * rng.uniform(1, 10))
        canvas = cv2.blur(canvas, (rng.choice([1, 2, 3]),) * 2)
    # The light has a colour of its own in the shadows, and another where it is bright.
    shadow = palette.tint(rng, rng.uniform(0.2, 0.9), rng.uniform(0, 0.7))
    glow = palette.tint(rng, rng.uniform(0, 0.6), rng.uniform(0.6, 1))
    ramp = np.linspace(shadow, glow, 150).astype(np.uint8)[np.arange(-53, 203).clip(0, 149), None]
    light = cv2.LUT(cv2.cvtColor(_fractal(noise, height, width, pen * rng.uniform(60, 300)), cv2.COLOR_GRAY2RGB), ramp)
    haze = rng.uniform(0.1, 0.6 if distant else 0.45)
    return cv2.addWeighted(canvas, 1 - haze, light, haze, rng.choice([-15, 0, 0, 25]))


def spot_blacks(rng: Random, noise: np.random.Generator, canvas: Array, pen: float) -> None:
    """Shadows that follow the drawing, since they depend on its own tones."""
    height, width = canvas.shape[:2]
    field = _fractal(noise, height, width, pen * rng.uniform(15, 90))
    field = cv2.addWeighted(field, 0.75, cv2.extractChannel(canvas, rng.randrange(3)), 0.25, 0)
    cv2.copyTo(flat(height, width, (15, 15, 15)), cv2.compare(field, rng.uniform(90, 120), cv2.CMP_LT), canvas)  # type: ignore[call-overload]


def engrave(rng: Random, noise: np.random.Generator, canvas: Array, ink: Colour, pen: float) -> None:
    """Patches of dense pen strokes that thicken into solid black."""
    height, width = canvas.shape[:2]
    side = max(height, width)
    length = rng.choice([1, 6, 25, 80])
    streaks = noise.integers(0, 256, (int(side / pen / length / 1.5) + 2, int(side / pen / 1.5) + 2), dtype=np.uint8)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.choice([0, 90, rng.uniform(0, 180)]), 1)
    turned = cv2.warpAffine(cv2.resize(streaks, (side, side)), turn, (width, height), borderMode=cv2.BORDER_REFLECT)
    depth = smooth_noise(noise, height, width, pen * rng.uniform(50, 300))
    inked = cv2.addWeighted(depth, 1, turned, -rng.uniform(0.4, 1), -rng.uniform(0, 110))
    cv2.copyTo(flat(height, width, ink), inked, canvas)
