"""Matches the input's files with the bundles that were cut before, and cuts the rest.

A bundle stays valid while all its files are unchanged. So a new file costs only its own tagging, and a
changed or removed file costs the tagging of its bundle.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from propray import paths, progress
from propray.annotate.spool import Bundle, BundleCutter
from propray.backends.base import Backend, map_unless_small
from propray.formats.corpus import BUNDLE_BYTES, bundles
from propray.formats.discovery import Part
from propray.store import contents
from propray.store.files import digest

_SECONDS_BETWEEN_SAVES = 30


class InputFiles:
    """The parts of the input as they are now, each with a sample of its bytes."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = {part.signature: part for part in parts}
        self.samples = {
            part.signature: "" if part.format == "datasets" else contents.sample(paths.to_path(part.path))
            for part in parts
        }

    def hold(self, bundle: Bundle) -> bool:
        """Return whether all the bundle's files are still there, and unchanged."""
        samples = [self.samples.get(signature) for signature in bundle.files]
        return None not in samples and bundle.samples in ([], samples)

    def with_samples(self, bundle: Bundle) -> Bundle:
        return replace(bundle, samples=[self.samples[signature] for signature in bundle.files])


def cut_bundles(
    files: InputFiles,
    earlier: Sequence[Bundle],
    stored: Collection[str],
    key: tuple[str, int],
    cutter: BundleCutter,
    backend: Backend,
    save: Callable[[Sequence[Bundle]], None],
) -> list[Bundle]:
    """Cut what is left to cut, and return every bundle of the input, in order.

    `stored` names the shards and spool files that exist, and `key` is what else the bundles' names depend on.
    Afterwards each shard is either tagged or spooled. `save` gets the bundles so far, now and then.
    """
    unassigned_parts = dict(files.parts)
    done, todo = [], []
    for bundle in map(files.with_samples, filter(files.hold, earlier)):
        bundle_parts = [unassigned_parts.pop(signature) for signature in bundle.files]
        shards = range(len(bundle.rows))
        if bundle.tally and all(bundle.shard(n) in stored or bundle.spool_file(n) in stored for n in shards):
            done.append(bundle)
        else:
            todo.append((bundle, bundle_parts))
    # Until a bundle has been cut again, it must go on being saved, or its shards would count as stale.
    waiting = {bundle.name: bundle for bundle, _ in todo}
    first_number = 1 + max(
        (int(name[:6]) for name in [*waiting, *(bundle.name for bundle in done)]), default=-1
    )
    for number, group in enumerate(bundles(unassigned_parts.values()), first_number):
        # The bundle is saved from the start, so it keeps its place if a later one is cut first.
        bundle = files.with_samples(Bundle("", [part.signature for part in group]))
        bundle.name = f"{number:06}-{digest(key, bundle.files, bundle.samples)[:8]}"
        waiting[bundle.name] = bundle
        todo.append((bundle, group))

    if todo:
        small = sum(part.size for _, group in todo for part in group) <= 2 * BUNDLE_BYTES
        last_saved = time.monotonic()
        save([*done, *waiting.values()])
        try:
            with progress.bar("Reading", len(todo), "bundles") as update:
                update(0)
                for count, (_, bundle) in enumerate(map_unless_small(backend, cutter, todo, small), 1):
                    done.append(bundle)
                    waiting.pop(bundle.name, None)
                    update(count)
                    if time.monotonic() - last_saved > _SECONDS_BETWEEN_SAVES:
                        save([*done, *waiting.values()])
                        last_saved = time.monotonic()
        finally:
            save([*done, *waiting.values()])
    return sorted(done, key=lambda bundle: bundle.name)
