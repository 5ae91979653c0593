"""Lists the keys of the dicts that the public functions return, by calling each on the toy tasks."""

import propray
from tests import toy

# The keys of these dicts come from the user's data or grid.
USER_KEYED = ("labels", "setting", "scores", "rows")
METRICS = {"spans": ("overlap", "exact", "technique"), "texts": ("f1", "auc")}


def returned_keys(folder):
    encoder = toy.save_encoder("bert", folder / "encoder", width=8)
    recipe = toy.write_task(folder, encoder, "text_classification", ("es", "fr"))
    keys = {"method.iterations": 1, "train.steps": 1}
    returned = {
        "sweep(dry_run)": propray.sweep(recipe, {"seed": [0]}, keys, output=folder / "sweep", dry_run=True),
        "sweep": propray.sweep(recipe, {"method.ratio": ["1:1"]}, keys, output=folder / "sweep"),
    }
    result = propray.run(recipe, keys, output=folder / "run")
    returned["run"] = result.to_dict()
    returned["tag"] = propray.tag(
        folder / "pool.jsonl", folder / "tagged", model=result.model, backend="local"
    )
    spans, texts = toy.documents(5, 0, typed=True), folder / "test.jsonl"
    predicted_texts = propray.load(result.model).predict(toy.comments(30, 2, ("es", "fr")))
    for metric in METRICS["spans"]:
        returned[f"evaluate({metric})"] = propray.evaluate(spans, spans, metric=metric)
    for metric in METRICS["texts"]:
        returned[f"evaluate({metric})"] = propray.evaluate(predicted_texts, texts, metric=metric)
    return {f"returns {path}" for call, value in returned.items() for path in _paths(value, call)}


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        name = path.rpartition(".")[2]
        # A sweep's `languages` has fixed keys, and that of a score has one for each language.
        user_keyed = name in USER_KEYED or (name == "languages" and path != "sweep.languages")
        for key, item in value.items():
            inner = f"{path}.{'*' if user_keyed else key}"
            yield inner
            yield from _paths(item, inner)
