"""A GPU is only busy while the host queues work without reading any back.

Fake CUDA tensors have no values, so any read fails. torch cannot differentiate them without a GPU, so a whole
training step runs on the `meta` device, which has no values either.
"""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import propray
from propray import Recipe, Record, Span
from propray.nn.batch import pack
from propray.nn.encoders import load_encoder, load_tokenizer
from propray.nn.flat_encoders import use_flat_batches
from propray.nn.precision import for_inference
from propray.tasks import TASKS
from propray.tasks.batching import pack_batches, run_batches, sorted_batches
from propray.tasks.from_records import encode_records
from propray.training.loop import Trainer
from tests import toy

CPU, CUDA, META = map(torch.device, ("cpu", "cuda:0", "meta"))
HEADS = [
    ("tagging", "linear"),
    ("tagging", "crf"),
    ("span_classification", "markers"),
    ("text_classification", "linear"),
    ("text_classification", "cosine"),
]
GOLD = [
    replace(record, label=str(number % 2))
    for number, record in enumerate(toy.documents(12, 0, typed=True))
    if record.spans
]


class Operations(TorchDispatchMode):
    """Counts operations, and refuses a copy between host and device for which the host would wait."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        result = function(*args, **(kwargs or {}))
        tensors = [
            leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, torch.Tensor) and leaf.ndim
        ]
        if {tensor.device.type for tensor in tensors} == {"cpu", "cuda"}:
            is_queued = (kwargs or {}).get("non_blocking") or any(argument is True for argument in args)
            assert result.is_cuda and is_queued, function
        return result


class IndexingWithoutCuda(TorchFunctionMode):
    """Spells out the methods for which torch's Python bindings would need a build with CUDA."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.contiguous:
            return args[0].clone(memory_format=torch.contiguous_format)
        if function is torch.Tensor.__invert__:
            return args[0].logical_not()
        if function is not torch.Tensor.__getitem__ or not args[0].is_cuda:
            return function(*args, **(kwargs or {}))
        tensor, dim = args[0], 0
        for index in args[1] if isinstance(args[1], tuple) else (args[1],):
            if isinstance(index, int):
                tensor = tensor.select(dim, index)
            elif index is None:
                tensor, dim = tensor.unsqueeze(dim), dim + 1
            else:
                tensor, dim = (
                    torch.ops.aten.slice(tensor, dim, index.start, index.stop, index.step or 1),
                    dim + 1,
                )
        return tensor


def build(encoders, name, head):
    recipe = Recipe(task=name, data={"unit": "row"}, model={"head": head, "max_tokens": 64})
    task = TASKS[name](load_tokenizer(str(encoders["bert"])), TASKS[name].settings_for(recipe, GOLD))
    return task, task.network(load_encoder(str(encoders["bert"])), 0.1)


@pytest.fixture
def fake_cuda(monkeypatch):
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: mode.from_tensor(tensor.clone()))
    return mode


def test_the_check_notices_a_read_and_a_blocking_copy(fake_cuda):
    with fake_cuda, torch.inference_mode(), Operations():
        on_device = torch.ones(3).to(CUDA, non_blocking=True)
        for waits in (on_device.cpu, lambda: torch.ones(3).to(CUDA), on_device.nonzero, on_device.sum().item):
            with pytest.raises((AssertionError, RuntimeError)):
                waits()


@pytest.mark.parametrize(("name", "head"), HEADS)
def test_tagging_reads_nothing_back_before_its_result(encoders, fake_cuda, monkeypatch, name, head):
    monkeypatch.setattr("propray.nn.precision.packable", lambda dtype: False)
    task, network = build(encoders, name, head)
    network.eval().encoder = for_inference(network.encoder, "fp32", CPU, 0)
    encoded = encode_records(task, GOLD)
    batches = pack_batches(encoded.examples, sorted_batches(encoded.examples, 200), CUDA)
    with fake_cuda, torch.inference_mode():
        for module in network.modules():
            for tensors in (module._parameters, module._buffers):
                tensors.update(
                    {
                        key: value.detach().pin_memory().to(CUDA)
                        for key, value in tensors.items()
                        if value is not None
                    }
                )
        with Operations(), IndexingWithoutCuda():
            outputs = run_batches(network, batches, CUDA)
            assert outputs.values.is_cuda and len(batches.packed) > 1
            if name == "tagging":
                lattice = task.scores(network, encoded, outputs)
                for decoder in ("viterbi", "marginals", "argmax"):
                    assert all(part.is_cuda for part in lattice.tags_on_device(decoder, 0.5))


@pytest.mark.parametrize(
    ("recipe", "head"),
    [("toy_recipe", "crf"), ("toy_recipe", "linear"), ("span_recipe", "span_cls"), ("text_recipe", "cosine")],
)
def test_a_training_step_reads_nothing_back(recipe, head, request, monkeypatch, tmp_path):
    keys = {"model.head": head, "train": {"steps": 4, "masking": 0.1, "optimizer": "sgd", "accumulation": 2}}
    if recipe != "span_recipe":
        keys["method"] = {"iterations": 1, "warm_start": True, "student_steps": 4, "temperature": 0.5}
    trainers = []

    def run_on_meta(self):
        if not self.job.warm_start and recipe != "span_recipe":
            return run(self)
        # The first step labels a block of silver, which is the only time that a transform waits.
        self.step()
        self.network.to(META)
        self.optimizer = torch.optim.SGD(self.network.parameters(), momentum=0.9)
        self.optimizer.param_groups[0]["peak_lr"] = 0.1
        self.group.device, self._autocast = META, nullcontext
        self.transforms[-1]._is_text = self.transforms[-1]._is_text.to(META)
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
        trainers.append([self.step() for _ in range(3)])
        raise KeyboardInterrupt

    run = Trainer.run
    monkeypatch.setattr(Trainer, "run", run_on_meta)
    with pytest.raises(KeyboardInterrupt):
        propray.run(request.getfixturevalue(recipe), {**keys, "store": tmp_path}, output=tmp_path / "out")
    assert [loss.is_meta for loss in trainers[0]] == [True] * 3


@pytest.mark.parametrize("head", ["linear", "crf"])
def test_a_step_takes_as_many_operations_for_long_sentences_as_for_short_ones(encoders, head):
    task, network = build(encoders, "tagging", head)
    use_flat_batches(network.encoder, CPU, torch.float32)
    counts = set()
    for words in (3, 11, 60):
        records = [Record(str(n), "road " * n, spans=[Span(0, 4, "Loaded")]) for n in (2, words)]
        batch = pack(encode_records(task, records, "hard").examples)
        with Operations() as operations:
            network.train()(batch).backward()
        network.zero_grad()
        counts.add(operations.count)
    assert len(counts) == 1
