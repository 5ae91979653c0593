"""Has a student label its own silver again as it improves, inside one training.

The mixer can say which rows a later step will draw. So the steps are cut into blocks, and at the start of
each the student labels just the rows of that block. That costs one forward pass for each example drawn,
however many rounds there are, and the memory of one block, however large the pool is.
"""

import math
from bisect import bisect_right
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from propray.tasks.base import Example
from propray.tasks.batching import default_budget, sorted_batches
from propray.training import label_graph, soft_labels
from propray.training.collapse import ClassShares
from propray.training.job import RelabellingConfig
from propray.training.transforms.base import Batch, TrainingContext

MAX_EXAMPLES_PER_BLOCK = 4096
_MIN_OF_TEACHERS_SHARE = 0.8


class Relabeller:
    """A transform that replaces the soft labels of one source.

    The first round adjusts the labels that are stored with the examples, and later ones the student's own.
    """

    def __init__(self, config: RelabellingConfig, context: TrainingContext) -> None:
        self._config, self._context = config, context
        self._source = list(context.sources).index(config.source)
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

    def __call__(self, batch: Batch, network: nn.Module, step: int) -> Batch:
        block = bisect_right(self._block_starts, step) - 1
        if block != self._block:
            self._block, self._targets = block, self._label_block(block, network)
        positions = [index for index, draw in enumerate(batch.draws) if draw.source == self._source]
        if not positions:
            return batch
        targets = batch.tensors[self._format.name].clone()
        rows = nn.utils.rnn.pad_sequence([self._targets[batch.draws[index].row] for index in positions], True)
        targets.flatten(1)[positions, : rows.shape[1]] = rows.to(targets.device)
        return Batch({**batch.tensors, self._format.name: targets}, batch.draws)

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
        draws = sorted({draw for step in range(first, last) for draw in context.mixer.batch(step)})
        rows = [draw.row for draw in draws if draw.source == self._source]
        if not rows:
            return {}
        sources = list(context.sources.values())
        examples = [sources[self._source][row] for row in rows]
        uses_graph = self._config.uses_graph
        gold = [sources[source][row] for source, row in draws if source != self._source and uses_graph]
        round_start = self._round_starts[bisect_right(self._round_starts, first) - 1]
        stored = label_format.to_table(
            torch.from_numpy(np.concatenate([example[label_format.name] for example in examples + gold]))
        )
        silver = slice(len(stored) - len(gold))
        unadjusted, embeddings = stored[silver], None
        if round_start or uses_graph:
            predicted, embeddings = self._predict(examples + gold, network)
        if round_start:
            unadjusted = label_format.to_table(predicted)[silver]
        else:
            self._shares.add_teachers(label_format.chosen(unadjusted))
        table = self._adjusted(unadjusted, stored[silver.stop :], embeddings)
        self._shares.add(round_start, label_format.chosen(unadjusted), label_format.chosen(table))
        sizes = [len(example[label_format.name]) for example in examples]
        return dict(zip(rows, label_format.to_flat(table).split(sizes), strict=True))

    @torch.no_grad()
    def _predict(self, examples: list[Example], network: nn.Module) -> tuple[Tensor, Tensor | None]:
        """Return the examples' flat soft labels, and their embeddings if the task has them.

        The network runs without noise, and the workers share the batches that a single one would run.
        """
        task, group, name = self._context.task, self._context.group, self._format.name
        network.eval()
        local: dict[int, tuple[np.ndarray, np.ndarray | None]] = {}
        for indices in group.share(sorted_batches(examples, default_budget(group.device))):
            inputs = task.collate(
                [{key: value for key, value in examples[index].items() if key != name} for index in indices]
            )
            with self._context.autocast():
                probs, pooled = task.soft_labels(
                    network, {key: value.to(group.device) for key, value in inputs.items()}
                )
            padded = probs.flatten(1).cpu().numpy()
            vectors = [None] * len(indices) if pooled is None else list(pooled.cpu().numpy())
            for index, row, vector in zip(indices, padded, vectors, strict=True):
                local[index] = row[: len(examples[index][name])], vector
        network.train()
        by_index = {index: output for part in group.gather(local) for index, output in part.items()}
        rows, embeddings = zip(*(by_index[index] for index in range(len(examples))), strict=True)
        flat = torch.from_numpy(np.concatenate(rows))
        return flat, None if embeddings[0] is None else torch.from_numpy(np.stack(embeddings))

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
        if is_balanced:
            shares = shares.minimum(torch.tensor(config.class_shares))
        min_shares = nn.functional.pad(_MIN_OF_TEACHERS_SHARE * shares, (int(self._format.has_none), 0))
        return soft_labels.raise_to_shares(table, min_shares)

    def _corrected_by_graph(self, silver: Tensor, gold: Tensor, embeddings: Tensor) -> tuple[Tensor, bool]:
        """Return the silver's labels as their neighbours correct them, and whether they were balanced."""
        config, table = self._config, torch.cat([silver, gold])
        is_gold = torch.arange(len(table)) >= len(silver)
        is_given = isinstance(config.neighbours, int) and config.neighbours > 0
        count = int(config.neighbours) if is_given else label_graph.auto_neighbour_count(table)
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
