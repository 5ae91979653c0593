"""The one training loop, for a process by itself and for each worker under Ray Train."""

import functools
import math
import time
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from propray import metrics
from propray.errors import ProprayError
from propray.models.single import save_model
from propray.paths import AnyPath, writable_folder
from propray.store.events import EventLog
from propray.store.files import write_json
from propray.tasks import build_task
from propray.tasks.base import Task
from propray.tasks.batching import (
    Outputs,
    default_budget,
    on_device_or_host,
    pack_batches,
    run_batches,
    sorted_batches,
)
from propray.tasks.from_records import decode_records, encode_records
from propray.training.batches import StepBatches
from propray.training.checkpoints import State, restore, save_checkpoint
from propray.training.distributed import ProcessGroup
from propray.training.job import SUMMARY, TrainJob
from propray.training.network import compile_for_training, distribute, initial_network
from propray.training.optimizers import make_optimizer, set_learning_rate
from propray.training.transforms import build_transform
from propray.training.transforms.base import TrainingContext

_STEPS_PER_EVENT = 10
_CURVES = ("score", "precision", "recall", "f1", "marked", "macro_f1", "auc", "spearman", "mae")


class Trainer:
    """Trains from the job's checkpoint if there is one, and saves the weights that did best on dev.

    Without dev, it saves the last weights.
    """

    def __init__(self, job: TrainJob, group: ProcessGroup) -> None:
        self.job = job
        self.group = group
        self.task = build_task(job.task, job.model, job.settings)
        self.dev = encode_records(self.task, job.dev)
        self.batches = StepBatches(job, group)
        self._source_names = [source.name for source in job.sources]
        context = TrainingContext(
            self.task,
            self._source_names,
            self.batches,
            job.steps,
            job.train.batch_size,
            group,
            functools.partial(_autocast, group.device, job.train.precision),
        )
        self._autocast = context.autocast
        self.transforms = [build_transform(config, context) for config in job.transforms]
        torch.manual_seed(job.seed)
        self.network = initial_network(self.task, job.model, job.train, group.device, job.warm_start)
        self.optimizer = make_optimizer(self.network, job.train)
        self.state = State(drawn=[0] * len(job.sources))
        if job.checkpoint.is_file():
            self.state = restore(
                job.checkpoint,
                self.network,
                self.optimizer,
                self.transforms,
                with_best_weights=group.is_leader,
            )
        elif not job.warm_start:
            # The gold comes first, and without any the silver stands in for it.
            first_source = next(filter(len, self.batches.sources))
            self.task.initialize_head(self.network, first_source, group.device)
        self.events = EventLog(job.events)
        self._unlogged = [0] * (len(job.sources) + 1)
        """This worker's count of examples from each source since the last event, and then their checksum."""
        compile_for_training(
            self.network, group.device, (job.steps - self.state.step) * job.train.accumulation
        )
        self.parallel = distribute(self.network, group) if group.size > 1 else None

    def run(self) -> None:
        job, state = self.job, self.state
        eval_every = job.train.steps_between_evaluations(job.steps)
        checkpoint_every = job.train.checkpoint_every or eval_every
        losses = []
        self._log({})
        while state.step < job.steps and state.evaluations_since_best < (job.train.patience or math.inf):
            losses.append(self.step())
            evaluates = state.step % eval_every == 0 or state.step == job.steps
            saves = evaluates or state.step % checkpoint_every == 0
            # No loss may be left unchecked when weights are saved.
            if saves or state.step % _STEPS_PER_EVENT == 0:
                self._log_training(losses)
                losses = []
            if evaluates and job.dev:
                self._evaluate_and_keep_best()
            if saves and self.group.is_leader:
                self.events.flush()
                save_checkpoint(job.checkpoint, state, self.network, self.optimizer, self.transforms)
        self._finish()

    def evaluate(self) -> tuple[Task, dict[str, Any]]:
        """Return the task with its decoding tuned on dev, and its dev metrics.

        The workers divide among them the same batches that a single worker would run.
        """
        self.network.eval()
        group, examples = self.group, self.dev.examples
        own_batches = group.share(sorted_batches(examples, default_budget(group.device)))
        with self._autocast():
            outputs = run_batches(
                self.network, pack_batches(examples, own_batches, group.device), group.device
            )
        if group.size > 1:
            values, orders = zip(*group.gather((outputs.values.cpu().numpy(), outputs.order)), strict=True)
            joined = torch.from_numpy(np.concatenate([part for part in values if len(part)] or values))
            outputs = Outputs(joined.to(group.device), np.concatenate(orders))
        return on_device_or_host(functools.partial(self._score_dev, outputs.order), outputs.values)

    def _score_dev(self, order: np.ndarray, values: torch.Tensor) -> tuple[Task, dict[str, Any]]:
        scores = self.task.scores(self.network, self.dev, Outputs(values, order))
        task = self.task.tuned_on(scores)
        return task, metrics.score(
            decode_records(task, scores), self.job.dev, *metrics.metric_and_positive(task.settings)
        )

    def step(self) -> torch.Tensor:
        """Take one optimiser step, and return this worker's part of the mean loss per example."""
        try:
            return self._step()
        except torch.OutOfMemoryError:
            raise ProprayError(self._out_of_memory_message()) from None

    def _out_of_memory_message(self) -> str:
        train = self.job.train
        per_pass = math.ceil(train.batch_size / self.group.size / train.accumulation)
        remedy = (
            f"Set train.accumulation to {2 * train.accumulation} or more, which takes fewer examples at a "
            "time and keeps the batch size."
            if per_pass > 1
            else "Lower model.max_tokens, use a smaller encoder, or free the device of other work."
        )
        examples = f"{per_pass} examples" if per_pass > 1 else "one example"
        return (
            f"{self.group.device} ran out of memory in training step {self.state.step + 1}, "
            f"with {examples} at a time. {remedy}"
        )

    def _step(self) -> torch.Tensor:
        job, group, state = self.job, self.group, self.state
        started = time.perf_counter()
        torch.manual_seed(
            int(np.random.SeedSequence([job.seed, state.step, group.rank]).generate_state(1)[0])
        )
        self.network.train()
        passes = self.batches(state.step)
        total = torch.zeros((), device=group.device)
        for number, drawn in enumerate(passes, 1):
            for transform in self.transforms:
                drawn = transform(drawn, self.network, state.step)
            with self.parallel.no_sync() if self.parallel and number < len(passes) else nullcontext():
                with self._autocast():
                    loss = (self.parallel or self.network)(drawn.batch)
                # DDP averages over workers, whose shares may differ in size; this scaling makes it a sum.
                (loss * group.size / job.train.batch_size).backward()
            total += loss.detach() / job.train.batch_size
        if job.train.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), job.train.clip)
        set_learning_rate(self.optimizer, job.train, state.step, job.steps)
        self.optimizer.step()
        self.optimizer.zero_grad()

        for source, row in (draw for drawn in passes for draw in drawn.draws):
            self._unlogged[source] += 1
            self._unlogged[-1] += hash((state.step, source, row))
        state.step += 1
        state.seconds += time.perf_counter() - started
        return total

    def save(self) -> AnyPath:
        """Write the network as it is now to the job's output, and return the model folder."""
        job = self.job
        base = {"encoder": job.model.encoder, "revision": job.model.revision}
        with writable_folder(job.output / "model") as folder:
            save_model(folder, job.task, self.task, self.network, base)
        return job.output / "model"

    def _log_training(self, losses: list[torch.Tensor]) -> None:
        state, started = self.state, time.perf_counter()
        parts = self.group.gather((float(torch.stack(losses).mean()), *self._unlogged))
        # A step only queues its work on a GPU, so the wait for the loss is part of the steps' time.
        state.seconds += time.perf_counter() - started
        loss, *counts, checksum = map(sum, zip(*parts, strict=True))
        self._unlogged = [0] * len(self._unlogged)
        if not math.isfinite(loss):
            raise ProprayError(
                f"The loss became {loss} by step {state.step}. Lower train.lr, or set train.clip."
            )
        state.drawn = [total + count for total, count in zip(state.drawn, counts, strict=True)]
        state.draws_checksum = (state.draws_checksum + checksum) % 2**48
        self._log(
            {
                "train/loss": loss,
                "train/lr": self.optimizer.param_groups[0]["lr"],
                "train/examples_per_second": sum(state.drawn) / state.seconds,
                **{f"drawn/{name}": count for name, count in self._drawn_by_source().items()},
            }
        )

    def _evaluate_and_keep_best(self) -> None:
        state = self.state
        task, scores = self.evaluate()
        # All use the leader's score, so that rounding on different machines cannot stop only some workers.
        score = self.group.gather(scores["score"])[0]
        state.evaluations_since_best += 1
        if not state.best_step or metrics.sign(scores["metric"]) * (score - state.best_score) > 0:
            state.best_score, state.best_step, state.best_settings = score, state.step, task.settings
            state.evaluations_since_best = 0
            if self.group.is_leader:
                weights = self.network.state_dict()
                state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        curves = {name: scores[name] for name in _CURVES if scores.get(name) is not None}
        if "character" in scores:
            curves["character_f1"] = scores["character"]["f1"]
        self._log({f"curve/dev_{name}": value for name, value in curves.items()})

    def _finish(self) -> None:
        if not self.group.is_leader:
            return
        job, state = self.job, self.state
        if job.dev:
            self.network.load_state_dict(state.best_weights)
        self.task.settings = state.best_settings if job.dev else self.task.settings_without_dev()
        with self._autocast():
            self.task.calibrate(self.network.eval(), self.batches.sources, self.dev, self.group.device)
        self.save()
        summary = {
            "steps": state.step,
            "best_step": state.best_step if job.dev else state.step,
            "drawn": {**self._drawn_by_source(), "checksum": state.draws_checksum},
            "seconds": state.seconds,
            "examples_per_second": sum(state.drawn) / state.seconds,
            "workers": self.group.size,
            "precision": job.train.precision,
        }
        for transform in self.transforms:
            summary |= transform.summary()
        write_json(job.output / SUMMARY, summary)

    def _drawn_by_source(self) -> dict[str, int]:
        return dict(zip(self._source_names, self.state.drawn, strict=True))

    def _log(self, values: dict[str, float]) -> None:
        if self.group.is_leader:
            self.events.append(self.state.step, values)


def _autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
