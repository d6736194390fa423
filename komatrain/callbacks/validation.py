"""What the averaged weights find on the validation pages."""

from collections.abc import Sequence

import pytorch_lightning as pl
import torch

from komatrain.console import track
from komatrain.datasets.training.cache import PageCache
from komatrain.evaluation.stand_ins import resized_by, size_ratio
from komatrain.inference.detection import detect
from komatrain.inference.views import Found
from komatrain.models.family import Weights
from komatrain.models.hardware import inference_hardware
from komatrain.models.runtimes.pytorch import TorchNetwork
from komatrain.pages import Page

MOST_PAGES_FOR_SIZE = 8


def found_by(weights: Weights, device: str, pages: Sequence[Page], cache: PageCache, shown: bool) -> list[Found]:
    threads = torch.get_num_threads()
    found = detect(TorchNetwork(weights, inference_hardware(device)), pages, cache.pixels)
    results = list(track(found, "validating", len(pages)) if shown else found)
    torch.set_num_threads(threads)
    return results


class Validation:
    def __init__(self, pages: Sequence[Page], cache: PageCache, held_out: Sequence[Found] = ()) -> None:
        """`held_out` is what the folds found on the first of the pages, which train the model itself."""
        self.pages = pages
        self.cache = cache
        self.held_out = held_out

    def _detect(self, trainer: pl.Trainer, weights: Weights, pages: Sequence[Page]) -> list[Found]:
        """Each rank takes every n-th page, so that each is scored once however they divide."""
        ranks, device = trainer.world_size, trainer.lightning_module.device.type
        own = found_by(weights, device, pages[trainer.global_rank :: ranks], self.cache, trainer.is_global_zero)
        if ranks == 1:
            return own
        shares: list[list[Found]] = [[] for _ in range(ranks)]
        torch.distributed.all_gather_object(shares, own)
        return [shares[n % ranks][n // ranks] for n in range(len(pages))]

    def found(self, trainer: pl.Trainer, weights: Weights, trained: bool) -> list[Found]:
        """No page is scored on the boxes of weights that trained on it."""
        if not (trained and self.held_out):
            return self._detect(trainer, weights, self.pages)
        count, main = len(self.held_out), weights.info.labels[0]
        fullest = sorted(range(count), key=lambda n: -len(self.pages[n].labelled(main)))[:MOST_PAGES_FOR_SIZE]
        found = self._detect(trainer, weights, [*(self.pages[n] for n in fullest), *self.pages[count:]])
        ratios = {
            label: size_ratio([self.held_out[n][label] for n in fullest], [own[label] for own in found[: len(fullest)]])
            for label in weights.info.labels
        }
        stand_ins = [
            {label: resized_by(own[label], ratio, page.bounds) for label, ratio in ratios.items()}
            for own, page in zip(self.held_out, self.pages, strict=False)
        ]
        return [*stand_ins, *found[len(fullest) :]]
