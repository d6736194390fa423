"""Flips, colour and phone-photo effects. The only module that imports albumentations, which is no longer maintained."""

import os
from random import Random
from typing import Any

import numpy as np

from komatrain.configs.schema import AugmentConfig
from komatrain.datasets.training import phone_photos
from komatrain.datasets.training.placement import Sample
from komatrain.geometry import Array

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks PyPI for news

import albumentations as alb


def _transforms(config: AugmentConfig) -> list[Any]:
    colour = alb.ColorJitter(
        brightness=(1 - config.brightness, 1 + config.brightness),
        contrast=(1, 1),
        saturation=(1 - config.saturation, 1 + config.saturation),
        hue=(-config.hue, config.hue),
        p=float(bool(config.hue or config.saturation or config.brightness)),
    )
    tones = [
        alb.RandomBrightnessContrast(brightness_limit=0.15, contrast_limit=(-0.35, 0.25), p=1),
        alb.RandomGamma(gamma_limit=(55, 180), p=1),
        alb.RGBShift(r_shift_limit=(-15, 10), g_shift_limit=(-25, 5), b_shift_limit=(-60, 5), p=1),
    ]
    every = [
        alb.HorizontalFlip(p=config.fliplr),
        alb.VerticalFlip(p=config.flipud),
        colour,
        alb.ToGray(p=config.grey),
        alb.InvertImg(p=config.invert),
        alb.OneOf(tones, p=config.tone),
        alb.GaussianBlur(sigma_limit=(0.4, 1.0), p=config.blur),
    ]
    return [transform for transform in every if transform.p > 0]


class Augmenter:
    def __init__(self, config: AugmentConfig) -> None:
        self.phone = config.phone
        transforms = _transforms(config)
        flips = config.fliplr or config.flipud
        boxes = alb.BboxParams("pascal_voc", clip=True, check_each_transform=False) if flips else None
        self.pipeline = alb.Compose(transforms, bbox_params=boxes) if transforms else None
        self.moves_boxes = bool(flips)

    def __call__(self, sample: Sample, rng: Random) -> Sample:
        # Boxes and unknown areas move together, each with its row number, so that they can be parted again.
        rows = np.vstack([sample.boxes, sample.unknown])
        pixels, moved = self._changed(sample.pixels, np.column_stack([rows[:, :4], np.arange(len(rows))]), rng)
        kept = moved[:, 4].astype(int)
        rows = np.column_stack([moved[:, :4], rows[kept, 4]])
        is_box = kept < len(sample.boxes)
        return Sample(pixels, rows[is_box], rows[~is_box])

    def _changed(self, pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
        if rng.random() < self.phone:
            pixels, moved = phone_photos.photographed(pixels, boxes[:, :4], rng)
            boxes = np.column_stack([moved, boxes[:, 4]])
            boxes = boxes[(moved[:, 2:] - moved[:, :2] >= 1).all(axis=1)]
        if self.pipeline is None:
            return pixels, boxes
        # albumentations ignores global seeds, and each loader worker would repeat the others.
        self.pipeline.set_random_state(np.random.default_rng(rng.getrandbits(32)), rng)
        if not self.moves_boxes:
            return self.pipeline(image=pixels)["image"], boxes
        result = self.pipeline(image=pixels, bboxes=boxes)
        return result["image"], np.asarray(result["bboxes"]).reshape(-1, 5)
