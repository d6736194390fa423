"""Every config key, with its type, default, limits and help. The reference in the docs is made from this."""

from dataclasses import dataclass, field
from typing import Any


def key(default: Any, text: str, *, low: float | None = None, high: float | None = None, choices: Any = None) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, "choices": choices})


def share(default: float, text: str) -> Any:
    return key(default, text, low=0, high=1)


def listing(text: str) -> Any:
    return field(default_factory=list, metadata={"help": text, "low": None, "high": None, "choices": None})


@dataclass
class ModelConfig:
    weights: str = key(
        "yolo11n.pt",
        "Where training starts, which also chooses the family: a weights file, a run folder, a shipped model, the name "
        "of pretrained weights, or an architecture such as `lite` or `yolo11n.yaml` for no pretraining.",
    )
    size: int = key(640, "A page's long side in pixels, as the network sees it. A multiple of 32.", low=64, high=4096)
    first_reach: float | None = key(
        None,
        "YOLO without pretraining: how many strides a box first reaches from its anchor. Stock's 7.5 if unset.",
        low=0.5,
        high=7,
    )
    any_size: bool = key(False, "Also look at each page smaller, for large lettering, and larger where all is tiny.")
    iou: float = share(0.7, "Of two boxes that overlap by more than this, the weaker is dropped.")


@dataclass
class TrainConfig:
    epochs: int | None = key(30, "How many epochs. Setting `train.minutes` alone lifts this limit.", low=1)
    minutes: float | None = key(None, "A time budget that the schedule stretches to fit.", low=0.001)
    patience: int = key(30, "Stop after this many epochs without a better ready. 0 never stops early.", low=0)
    repeats: int = key(1, "The most times that an epoch draws each page of a small corpus.", low=1)
    epoch_size: int = key(2048, "Pages are repeated only until an epoch has this many samples.", low=1)
    batch: int = key(8, "Samples per batch, over all devices.", low=1)
    accumulate: int = key(1, "Batches whose gradients are summed into one update.", low=1)
    window: int | None = key(None, "Train on square windows of this side, at page scale. A multiple of 32.", low=64)
    box_margin: float = key(0.0, "Teach boxes this many pixels larger a side, at the network's scale.", low=0, high=32)
    square: bool = key(False, "Pad whole pages to a square, as Ultralytics does.")
    generated: float = share(0.0, "The share of samples drawn from generated pages.")
    generated_pages: int = key(500, "How many different generated pages those come from.", low=1)
    replay: bool = key(True, "When `model.weights` is a run, mix in its corpus, so that its styles aren't forgotten.")
    folds: int = key(
        0,
        "With few validation regions, cross-validate in this many folds, then train on all pages. Under 2: never.",
        low=0,
        high=10,
    )
    optimizer: str = key(
        "AdamW",
        "Muon takes five times the learning rate that is set. MuSGD and `auto` are Ultralytics', for YOLO.",
        choices=("AdamW", "Muon", "SGD", "MuSGD", "auto"),
    )
    lr: float = key(0.002, "The peak learning rate. `auto` ignores it.", low=0)
    finetune_lr: float | None = key(
        None, "The peak instead, from trained weights. Setting `train.lr` alone clears it.", low=0
    )
    final_lr: float = share(0.01, "The last learning rate, as a share of the peak. It falls in a straight line.")
    momentum: float = key(0.9, "SGD's momentum, or Adam's first beta.", low=0, high=0.9999)
    weight_decay: float = key(0.0005, "Applied to weights, never to biases or norms.", low=0)
    warmup_steps: int = key(0, "Updates over which the learning rate rises from 0.", low=0)
    warmup_epochs: float = key(0.0, "The same in epochs. The longer of the two holds.", low=0)
    norm_momentum: float = share(0.03, "BatchNorm's momentum.")
    freeze_norm: bool = key(False, "Keep BatchNorm's statistics as the starting weights have them.")
    average_decay: float = share(0.9999, "The decay that the moving average of the weights ramps up to.")
    average_ramp: float = key(2000.0, "The time constant of that ramp, in updates.", low=1)
    least_confidence: float = share(0.0, "The operating point is searched from this confidence up.")
    least_cap: float = key(0.0, "The same for its padding cap.", low=0, high=2)
    log_map: bool = key(False, "Also log mAP each epoch. It decides nothing.")


@dataclass
class AugmentConfig:
    scale: float = key(0.0, "Pages are scaled by 1 plus or minus up to this.", low=0, high=0.9)
    any_size: float = share(0.0, "The chance that a generated page's window is from a quarter to four times its size.")
    stretch: float = key(
        0.0, "The same for width against height. Above 0, pages also fill the batch's shape.", low=0, high=0.5
    )
    squared: float = share(0.0, "The chance that a batch of whole pages is square, as some tools stretch them to be.")
    translate: float = share(0.0, "Whole pages shift by up to this share of their side.")
    degrees: float = key(0.0, "Pages turn by up to this angle.", low=0, high=45)
    focus: float = share(0.0, "The share of windows placed on a labelled region.")
    fliplr: float = share(0.0, "The chance of a left-right flip. It mirrors lettering.")
    flipud: float = share(0.0, "The chance of an upside-down flip.")
    mosaic: float = share(0.0, "The chance that a sample is four pages around one point.")
    collage: float = share(0.0, "For panels: the chance that a page's own art is pasted into a generated layout.")
    close_mosaic: int = key(10, "Mosaic is off for this many last epochs, or the last sixth of a time budget.", low=0)
    hue: float = key(0.0, "Hue shift, as a share of the colour circle.", low=0, high=0.5)
    saturation: float = share(0.0, "Saturation is scaled by 1 plus or minus up to this.")
    brightness: float = share(0.0, "Brightness is scaled by 1 plus or minus up to this.")
    tone: float = share(0.0, "The chance of a change of contrast, gamma or paper colour.")
    grey: float = share(0.0, "The chance that colour is removed.")
    invert: float = share(0.0, "The chance of a negative.")
    blur: float = share(0.0, "The chance of a slight blur.")
    phone: float = share(0.0, "The chance that a sample is made to look like a phone photo. Try 0.5.")


@dataclass
class ReadyConfig:
    area_budget: float | None = key(
        None, "The most area that the median ready crop may have, over its region's. By default the label's.", low=1
    )
    cover: float | None = key(None, "For your own labels: the share that a whole crop holds.", low=0.1, high=1)
    foreign: float | None = key(None, "For your own labels: the most of another that a clean one holds.", low=0, high=1)
    crop_budget: float | None = key(None, "For your own labels: the most crops per region.", low=1)
    overlap_by_design: bool | None = key(None, "For your own labels: area inside a region's own box isn't foreign.")


@dataclass
class TrainerConfig:
    accelerator: str = key("auto", "`auto` is CUDA if present, else the CPU.", choices=("auto", "cpu", "cuda", "mps"))
    devices: int = key(1, "Processes per node: one per GPU, or a share of the cores each.", low=1)
    num_nodes: int = key(1, "Nodes, started by `srun` or `torchrun`.", low=1)
    precision: str = key("auto", "`auto` is what this hardware is fast at.", choices=("auto", "fp32", "bf16", "fp16"))
    gpu_batch: int | None = key(
        None,
        "The batch of a run that begins on GPUs, over all of them. The rate and the epoch grow with its square root. "
        "Setting `train.batch` alone clears it.",
        low=1,
    )
    device_batch: int | None = key(None, "The most samples on one device at once. Lower it to save memory.", low=1)
    workers: int | None = key(None, "Loader processes per device. By default none on a CPU, up to 12 on a GPU.", low=0)
    cuda_graphs: bool = key(False, "On one GPU, record an update's kernels once, and launch them together.")
    loader_core: bool = key(False, "On a CPU, give one core to making batches. It pays when the network is small.")
    callbacks: list[Any] = listing("Lightning callbacks to add, each a `class_path` with its `init_args`.")
    loggers: list[Any] = listing("Lightning loggers, given the same way. Each row of `results.csv` reaches them.")

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes


@dataclass
class CacheConfig:
    dir: str | None = key(
        None, "Where decoded pages are kept; `$VARIABLES` expand on the node. Default: the user's cache."
    )
    gigabytes: float = key(20.0, "Past this size, pages are decoded each time they are drawn.", low=0)


@dataclass
class WandbConfig:
    project: str | None = key(None, "Log to this Weights & Biases project.")
    entity: str | None = key(None, "The W&B team or user.")
    group: str | None = key(None, "The W&B group. A sweep sets it to its folder's name.")
    offline: bool = key(False, "Write W&B's files into the run folder, for `wandb sync`.")
    images: bool = key(False, "Also log a few validation pages with their crops. This sends page images to W&B.")


@dataclass
class RunConfig:
    task: str = key("text", "Which model is trained. The recipe sets it.", choices=("text", "panel", "order"))
    data: str = key("", "The corpus folder, from `komatrain prepare`.")
    out: str = key("", "The run folder.")
    seed: int = key(0, "Seeds the weights, the data order and augmentation.", low=0, high=2**31)
    commercial: bool = key(False, "Refuse data, or starting weights, not known to allow commercial use.")


@dataclass
class DetectorConfig(RunConfig):
    labels: list[str] = listing("What the detector finds. The first is its main label. By default the task's.")
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    ready: ReadyConfig = field(default_factory=ReadyConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)


@dataclass
class OrderConfig:
    features: str = key("page", "`pair` is Inkwell's 14; `page` adds the whole page's cuts.", choices=("page", "pair"))
    booster: str = key(
        "histogram", "`exact` is scikit-learn's slower, classic booster.", choices=("histogram", "exact")
    )
    trees: int = key(100, "Boosting rounds.", low=1)
    depth: int = key(4, "The depth of each tree.", low=1)
    lr: float = key(0.1, "The learning rate of boosting.", low=0.0001)
    generated_pages: int = key(0, "Generated layouts that join the training pages.", low=0)
    jitter: float = key(0.0, "Also train on boxes moved by up to this share of the page.", low=0, high=0.1)
    folds: int | None = key(None, "Grouped k-fold in place of one fold per book; advised past 50 books.", low=2)
    baseline: bool | None = key(False, "Also score `order-inkwell` on the same folds, which takes far longer.")


@dataclass
class RankerConfig(RunConfig):
    order: OrderConfig = field(default_factory=OrderConfig)
