"""One attempt at a training on Ray Train."""

import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from propray.backends.ray.sizing import Workers
from propray.backends.ray.worker import prepare_worker
from propray.paths import s3
from propray.training.job import TrainJob


def train_on_workers(job: TrainJob, crew: Workers) -> None:
    """Nothing is retried here, since the next attempt may need another crew."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig, TorchTrainer

    resources = {"CPU": crew.cpus, **({"GPU": crew.gpus} if crew.gpus else {})}
    scratch = job.checkpoint.parent / "ray"
    storage: dict[str, Any] = {"storage_path": str(scratch).removeprefix("s3://")}
    if isinstance(scratch, s3.S3Path):
        storage["storage_filesystem"] = s3.arrow_file_system(scratch)
    never: Any = {"max_failures": 0, "controller_failure_limit": 0, "max_preemption_failures": 0}
    trainer = TorchTrainer(
        _train,
        train_loop_config={"job": job, "crew": crew},
        torch_config=TorchConfig(backend="gloo"),
        scaling_config=ScalingConfig(
            num_workers=crew.workers, use_gpu=bool(crew.gpus), resources_per_worker=resources
        ),
        # Under a name that it knows, Ray Train would resume by itself; only our checkpoints may.
        run_config=RunConfig(
            name=f"propray-{uuid.uuid4().hex[:8]}", failure_config=FailureConfig(**never), **storage
        ),
    )
    with _interruptible():
        trainer.fit()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train answers Ctrl-C by exiting with 0, and keeps its handler after the training has ended."""
    before = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if stop.code:
            raise
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, before)


def _train(config: dict[str, Any]) -> None:
    import torch
    from ray.train.torch import get_device

    from propray.training.distributed import ProcessGroup
    from propray.training.loop import Trainer

    crew = config["crew"]
    prepare_worker(crew)
    on_gpu = crew.gpus and torch.cuda.is_available()
    # NCCL refuses two workers on one GPU, so those that share one exchange gradients through gloo.
    gradients = torch.distributed.new_group(backend="nccl") if on_gpu and crew.gpus == 1 else None
    group = ProcessGroup(
        get_device() if on_gpu else torch.device("cpu"), distributed=True, gradients=gradients
    )
    Trainer(config["job"], group).run()
