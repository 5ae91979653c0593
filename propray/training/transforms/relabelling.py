"""Has a student label its own silver again as it improves, inside one training.

The mixer can say which rows a later step will draw. So the steps are cut into blocks, and at the start of
each the student labels just the rows of that block. That costs one forward pass for each example drawn,
however many rounds there are, and the memory of one block, however large the pool is.
"""

import math
from bisect import bisect_right
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from propray.arrays import Examples, Ragged
from propray.nn.batch import upload
from propray.tasks.batching import default_budget, pack_batches, sorted_batches
from propray.training import label_graph, soft_labels
from propray.training.batches import DrawnBatch
from propray.training.collapse import ClassShares
from propray.training.graph_encoder import GraphEncoder
from propray.training.job import RelabellingConfig
from propray.training.transforms.base import TrainingContext

MAX_EXAMPLES_PER_BLOCK = 4096
_MIN_OF_TEACHERS_SHARE = 0.8
_MAX_OF_TEACHERS_SHARE = 1.25
_FAR_COMMONER = 2
_NEIGHBOURS_AMONG_ANCHORS = 10
# The CRF of a network in training takes memory for each pair of tags at each word.
_MAX_TOKENS_PER_BATCH = 4096


class Relabeller:
    """A transform that replaces the soft labels of one source.

    The first round adjusts the labels that are stored with the examples, and later ones the student's own.
    """

    def __init__(self, config: RelabellingConfig, context: TrainingContext) -> None:
        self._config, self._context = config, context
        self._source = context.source_names.index(config.source)
        self._format = context.task.soft_label_format
        self._round_starts = _even_starts(0, context.steps, config.rounds)
        self._block_starts = [
            start
            for first, last in pairwise([*self._round_starts, context.steps])
            for start in _even_starts(
                first, last, math.ceil((last - first) * context.batch_size / MAX_EXAMPLES_PER_BLOCK)
            )
        ]
        self._block = -1
        self._targets: dict[int, Tensor] = {}
        """The flat soft labels of each row that the current block draws."""
        self._shares = ClassShares(self._format.labels)
        self._graph_encoder = GraphEncoder(config.graph_encoder, context) if config.graph_encoder else None

    def __call__(self, drawn: DrawnBatch, network: nn.Module, step: int) -> DrawnBatch:
        block = bisect_right(self._block_starts, step) - 1
        if block != self._block:
            self._block, self._targets = block, self._label_block(block, network)
        (batch, draws), name = drawn, self._format.name
        positions = [index for index, draw in enumerate(draws) if draw.source == self._source]
        if not positions:
            return drawn
        stored, (start, stop) = (
            batch.tensors[name],
            batch.bounds[name][[positions[0], positions[-1] + 1]].tolist(),
        )
        renewed = upload(torch.cat([self._targets[draws[index].row] for index in positions]), stored.device)
        return drawn._replace(batch=batch.with_tensor(name, stored.slice_scatter(renewed, 0, start, stop)))

    def state_dict(self) -> dict[str, Any]:
        shares = self._shares
        return {
            "block": self._block,
            "targets": self._targets,
            "teacher": shares.teacher,
            "rounds": shares.rounds,
            "unadjusted": shares.unadjusted,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._block, self._targets = state["block"], state["targets"]
        self._shares.teacher, self._shares.rounds = state["teacher"], state["rounds"]
        self._shares.unadjusted = state["unadjusted"]

    def summary(self) -> dict[str, Any]:
        return self._shares.summary()

    def _label_block(self, block: int, network: nn.Module) -> dict[int, Tensor]:
        """Return the soft labels of the source's rows that this block draws."""
        context, label_format = self._context, self._format
        first, last = [*self._block_starts, context.steps][block : block + 2]
        drawn = {draw for step in range(first, last) for draw in context.batches.mixer.batch(step)}
        draws = sorted(drawn.union(self._graph_encoder.anchors if self._graph_encoder else ()))
        own = [draw for draw in draws if draw.source == self._source]
        if not own:
            return {}
        uses_graph = self._config.uses_graph
        gold = [draw for draw in draws if draw.source != self._source and uses_graph]
        examples = context.batches.read(own + gold)
        round_start = self._round_starts[bisect_right(self._round_starts, first) - 1]
        stored = label_format.to_table(torch.tensor(examples[label_format.name].values))
        silver = slice(len(stored) - len(gold))
        unadjusted, embeddings = stored[silver], None
        if round_start or uses_graph:
            predicted, embeddings = self._predict(examples, network)
        if self._graph_encoder and embeddings is not None:
            embeddings = label_graph.joined(embeddings, self._graph_encoder.embed(own + gold))
        if round_start:
            renewed = label_format.to_table(predicted)[silver]
            unadjusted = soft_labels.add_spans(unadjusted, renewed) if self._config.keeps_spans else renewed
        else:
            self._shares.add_teachers(label_format.chosen(unadjusted))
        table = self._adjusted(unadjusted, stored[silver.stop :], embeddings)
        self._shares.add(round_start, label_format.chosen(unadjusted), label_format.chosen(table))
        sizes = examples[label_format.name].lengths[: len(own)].tolist()
        targets = zip(own, label_format.to_flat(table).split(sizes), strict=True)
        return {draw.row: target for draw, target in targets if draw in drawn}

    @torch.no_grad()
    def _predict(self, examples: Examples, network: nn.Module) -> tuple[Tensor, Tensor | None]:
        """Return the examples' flat soft labels, and their embeddings if the task has them.

        The network runs without noise, and the workers share the batches that a single one would run.
        """
        task, group, inputs = self._context.task, self._context.group, dict(examples)
        sizes = inputs.pop(self._format.name).lengths
        budget = min(default_budget(group.device), _MAX_TOKENS_PER_BATCH)
        packed, own_order = pack_batches(inputs, group.share(sorted_batches(inputs, budget)), group.device)
        network.eval()
        with self._context.autocast():
            outputs = [task.soft_labels(network, batch.to(group.device)) for batch in packed]
        network.train()
        own_labels = [probs.flatten().cpu().numpy() for probs, _ in outputs]
        own_vectors = [pooled.cpu().numpy() for _, pooled in outputs if pooled is not None]
        orders, labels, vectors = (
            list(chain.from_iterable(parts))
            for parts in zip(*group.gather(([own_order], own_labels, own_vectors)), strict=True)
        )
        order = np.concatenate(orders)
        by_example = np.argsort(order)
        flat = Ragged.from_lengths(np.concatenate(labels), sizes[order]).take(by_example).values
        return torch.from_numpy(flat), torch.from_numpy(
            np.concatenate(vectors)[by_example]
        ) if vectors else None

    def _adjusted(self, table: Tensor, gold: Tensor, embeddings: Tensor | None) -> Tensor:
        """Return the silver's labels to learn. `embeddings` has a row for each item of `table` and `gold`."""
        config, is_balanced = self._config, False
        if embeddings is not None and config.uses_graph:
            table, is_balanced = self._corrected_by_graph(table, gold, embeddings)
        table = soft_labels.sharpen(table, config.temperature)
        if config.class_shares and not config.balance_needs_support:
            return soft_labels.balance(table, torch.tensor(config.class_shares))
        # Sharpening and noise both favour the common classes, and would wear the rare ones away.
        *counts, items = self._shares.teacher
        shares = torch.tensor(counts).view(self._format.choices, -1) / max(1, items)
        least = shares.minimum(torch.tensor(config.class_shares)) if is_balanced else shares
        min_shares = nn.functional.pad(_MIN_OF_TEACHERS_SHARE * least, (int(self._format.has_none), 0))
        max_shares = torch.ones_like(min_shares)
        if config.balance_needs_support and len(gold) and not is_balanced:
            # A class that is far commoner in the gold than in the pool would grow with every round.
            is_pulled = torch.tensor(config.class_shares) > _FAR_COMMONER * shares
            max_shares = torch.where(is_pulled, _MAX_OF_TEACHERS_SHARE * shares, 1).clamp(min=1 / len(table))
        return soft_labels.keep_within_shares(table, min_shares, max_shares)

    def _corrected_by_graph(self, silver: Tensor, gold: Tensor, embeddings: Tensor) -> tuple[Tensor, bool]:
        """Return the silver's labels as their neighbours correct them, and whether they were balanced."""
        config, table = self._config, torch.cat([silver, gold])
        is_gold = torch.arange(len(table)) >= len(silver)
        is_given = isinstance(config.neighbours, int) and config.neighbours > 0
        most = _NEIGHBOURS_AMONG_ANCHORS if self._graph_encoder else label_graph.MAX_AUTO_NEIGHBOURS
        count = int(config.neighbours) if is_given else label_graph.auto_neighbour_count(table, most)
        if not count:
            return silver, False
        neighbours = label_graph.nearest_neighbours(embeddings, count)
        follows = label_graph.follows_graph(table, neighbours)
        if config.neighbours:
            propagated = label_graph.propagate(table, neighbours, is_gold)
            table = torch.where(follows[:, None] | is_given, propagated, table)
        balanced = None
        if config.balance_needs_support and follows.all():
            shares = torch.tensor(config.class_shares)
            balanced = label_graph.balance_if_supported(table, neighbours, is_gold, shares)
        return (table if balanced is None else balanced)[~is_gold], balanced is not None


def _even_starts(first: int, last: int, parts: int) -> list[int]:
    """Return the first steps of `parts` nearly equal ranges, or of fewer if there are too few steps."""
    return sorted({first + (last - first) * part // parts for part in range(parts)})
