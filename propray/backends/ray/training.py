"""Runs one attempt at a training on Ray Train."""

import os
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from propray.backends.ray.sizing import Workers
from propray.backends.ray.worker import prepare_worker
from propray.paths import AnyPath, s3
from propray.training.job import TrainJob


def train_on_workers(job: TrainJob, workers: Workers) -> None:
    """Run the training once. Nothing is retried here, since the next attempt may need other workers."""
    fit([job], workers, job.checkpoint.parent / "ray")


def fit(jobs: Iterable[TrainJob], workers: Workers, scratch: AnyPath) -> None:
    """Start Ray Train, whose workers then run each of the jobs."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    resources = {"CPU": workers.cpus, **({"GPU": workers.gpus} if workers.gpus else {})}
    storage: dict[str, Any] = {"storage_path": str(scratch).removeprefix("s3://")}
    if isinstance(scratch, s3.S3Path):
        storage["storage_filesystem"] = s3.arrow_file_system(scratch)
    no_retries: Any = {"max_failures": 0, "controller_failure_limit": 0, "max_preemption_failures": 0}
    trainer = TorchTrainer(
        _train_on_worker,
        train_loop_config={"jobs": jobs, "workers": workers},
        torch_config=gloo_config(),
        scaling_config=ScalingConfig(
            num_workers=workers.count,
            use_gpu=bool(workers.gpus),
            resources_per_worker=resources,
            placement_strategy="STRICT_PACK" if workers.on_one_node else "PACK",
        ),
        # Under a name that it knows, Ray Train would resume by itself; only our checkpoints may.
        run_config=RunConfig(
            name=f"propray-{uuid.uuid4().hex[:8]}", failure_config=FailureConfig(**no_retries), **storage
        ),
    )
    with _interruptible():
        trainer.fit()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make Ctrl-C raise `KeyboardInterrupt`, and restore the SIGINT handler afterwards.

    Ray Train answers Ctrl-C by exiting with 0, and keeps its handler after the training has ended.
    """
    previous_handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if stop.code:
            raise
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, previous_handler)


def _train_on_worker(config: dict[str, Any]) -> None:
    import torch
    from ray.train.torch import get_device

    from propray.nn.precision import release_device_memory
    from propray.training.distributed import ProcessGroup
    from propray.training.loop import Trainer

    workers = config["workers"]
    prepare_worker(workers)
    on_gpu = workers.gpus and torch.cuda.is_available()
    # NCCL refuses two workers on one GPU, so those that share one exchange gradients through gloo.
    gradients = torch.distributed.new_group(backend="nccl") if on_gpu and workers.gpus == 1 else None
    group = ProcessGroup(
        get_device() if on_gpu else torch.device("cpu"), distributed=True, gradients=gradients
    )
    for job in config["jobs"]:
        Trainer(job, group).run()
        release_device_memory()


def gloo_config() -> Any:
    """Return a Ray Train configuration for gloo, under which each worker first chooses its interface."""
    from ray.train.torch import TorchConfig

    torch_backend: Any = TorchConfig().backend_cls

    class Backend(torch_backend):
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            worker_group.execute(choose_gloo_interface)
            super().on_start(worker_group, backend_config)

    class GlooConfig(TorchConfig):
        backend_cls = Backend

    return GlooConfig(backend="gloo")


def choose_gloo_interface() -> None:
    """Name the interface that has this node's Ray address, unless the user has named one."""
    import psutil  # type: ignore[import-untyped]
    import ray

    node_address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == node_address for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
