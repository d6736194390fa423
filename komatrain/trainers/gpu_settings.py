"""What a recipe that suits a CPU becomes on a GPU."""

import dataclasses

from komatrain.configs.schema import DetectorConfig

LONGER_EPOCHS = 8
"""Under a time budget. A GPU gets through a CPU's epoch in less time than scoring and saving it take."""


def for_gpu(config: DetectorConfig) -> DetectorConfig:
    train = config.train
    if train.epochs:
        return config
    longer = {"repeats": train.repeats * LONGER_EPOCHS, "epoch_size": train.epoch_size * LONGER_EPOCHS}
    return dataclasses.replace(config, train=dataclasses.replace(train, **longer))  # type: ignore[arg-type]
