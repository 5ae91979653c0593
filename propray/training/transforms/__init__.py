"""Changes that are made to a batch before the network sees it."""

from propray.training.job import MaskingConfig, TransformConfig
from propray.training.transforms.base import TrainingContext, Transform
from propray.training.transforms.masking import Masker
from propray.training.transforms.relabelling import Relabeller


def build_transform(config: TransformConfig, context: TrainingContext) -> Transform:
    if isinstance(config, MaskingConfig):
        return Masker(context.task.tokenizer, config.share, context.group.device)
    return Relabeller(config, context)
