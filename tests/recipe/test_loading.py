import pytest

from propray import ConfigError
from propray.recipe.loading import at_iteration, built_in_recipes, load_recipe, parse_overrides, to_yaml


def load(recipe, *assignments):
    return load_recipe(recipe, parse_overrides(list(assignments)))


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_built_in_recipe_survives_being_resolved_and_read_again(name, tmp_path):
    recipe = load(name)
    (tmp_path / "again.yaml").write_text(to_yaml(recipe.model_dump()))
    assert load(tmp_path / "again.yaml") == recipe


def test_ratios_and_exponents_mean_what_they_say(tmp_path):
    (tmp_path / "r.yaml").write_text("method: {ratio: 1:4}\ntrain:\n  lr: 5e-4\n")
    recipe = load(tmp_path / "r.yaml")
    assert (recipe.method.ratio, recipe.train.lr) == ("1:4", 0.0005)
    recipe = load("quickstart", "method.ratio=[1:4, natural]", "train.lr=1e-5", "method.silver_size=5e5")
    assert (recipe.method.ratio, recipe.train.lr, recipe.method.silver_size) == (
        ["1:4", "natural"],
        1e-5,
        500_000,
    )


def test_paths_are_relative_to_their_file_or_for_set_to_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/base.yaml").write_text(
        "data: {train: gold.jsonl, pool: {path: p, text_column: body}}\nseed: 3\n"
    )
    (tmp_path / "a/b/child.yaml").write_text("extends: ../base.yaml\ndata: {dev: [x.jsonl, y.jsonl]}\n")
    recipe = load("a/b/child.yaml", "data.pool=mine #2", "data.train.offsets=utf16")
    assert (recipe.data.train.path, recipe.data.train.offsets) == ([str(tmp_path / "a/gold.jsonl")], "utf16")
    assert recipe.data.dev.path == [str(tmp_path / "a/b/x.jsonl"), str(tmp_path / "a/b/y.jsonl")]
    assert (recipe.data.pool.path, recipe.data.pool.text_column) == ([str(tmp_path / "mine #2")], "body")
    assert (recipe.seed, recipe.name, recipe.store) == (3, "child", str(tmp_path / ".propray"))


def test_steps_replace_inherited_epochs():
    train = load("cpu/entities", "train.steps=5").train
    assert (train.steps, train.epochs) == (5, None)


def test_a_recipe_loads_where_the_built_in_ones_are_absent(toy_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.recipe.loading.JOBS", tmp_path / "absent")
    assert load(toy_recipe).data.test


def test_other_gold_is_not_scored_on_the_quick_starts_test_set():
    assert load("quickstart", "data.train.format=jsonl").data.test
    assert load("quickstart", "data.train=mine.jsonl").data.test is None
    assert load("quickstart", "data.train=mine.jsonl", "data.test=test.jsonl").data.test


@pytest.mark.parametrize(
    "name", ["cpu/span_identification", "entities", "cpu/entities", "classification", "cpu/classification"]
)
def test_a_default_student_has_noise_that_its_teacher_lacks_until_null_removes_it(name):
    teacher, student = (at_iteration(load(name), iteration).train for iteration in (0, 1))
    assert teacher.masking == 0 != student.masking
    assert at_iteration(load(name, "method.overrides.1=null"), 1).train == teacher


@pytest.mark.parametrize(
    "method", ["{name: co_training, rounds: [{weight: 0.3}]}", "{name: staged, iterations: 0, phases: [{}]}"]
)
def test_rounds_and_phases_replace_inherited_overrides(tmp_path, method):
    (tmp_path / "r.yaml").write_text(f"extends: classification\nmethod: {method}\n")
    assert load(tmp_path / "r.yaml").method.overrides == {}


def test_the_papers_second_table_starts_with_the_second_iteration():
    recipe = load("span_identification")
    trains = [at_iteration(recipe, iteration).train for iteration in range(4)]
    assert [(t.batch_size, t.dropout, t.attention_dropout) for t in trains] == [(8, 0.1, 0.1)] * 2 + [
        (16, 0, 0)
    ] * 2
    assert (
        at_iteration(load("span_identification", "method.overrides.2.train.batch_size=4"), 3).train.batch_size
        == 4
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\ntrain:\n  stepz: 5\n",
            r"r.yaml line 3: unknown key train.stepz. Did you mean train.steps\?",
        ),
        ("lr: 0.1\n", r"line 1: unknown key lr. Did you mean train.lr\?"),
        ("model:\n  head: lstm\n", "line 2: model.head is 'lstm': expected 'linear', 'crf', "),
        ("method:\n  ratio: 1/4\n", "line 2: method.ratio is '1/4': write gold:silver"),
        ("method: {iterations: 3, ratio: [1:2]}\n", "1 values for 3 iterations"),
        ("method: {silver_size: -5}\n", "method.silver_size is -5"),
        ("train: {workers: 0}\n", "train.workers is 0: expected 'auto' or greater than 0"),
        (
            "method:\n  overrides:\n    2:\n      train: {dropuot: 0}\n",
            "line 4: .*2.train.dropuot. .*train.dropout",
        ),
        ("train: [\n", "line 2: not valid YAML"),
        ("seed: 1\nseed: 2\n", "line 2: .*duplicate key"),
        ("extends: r.yaml\n", "extends itself"),
        ("", "holds no recipe keys"),
    ],
)
def test_a_wrong_recipe_is_refused_with_line_and_remedy(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load(tmp_path / "r.yaml")


def test_a_wrong_override_is_blamed_on_the_override():
    with pytest.raises(ConfigError, match=r"^--set train.lr: train.lr is 'fast'"):
        load("quickstart", "train.lr=fast")


def test_a_recipe_that_two_parents_extend_does_not_undo_the_first_of_them(tmp_path):
    (tmp_path / "base.yaml").write_text("train: {steps: 1, batch_size: 1}\n")
    (tmp_path / "a.yaml").write_text("extends: base.yaml\ntrain: {steps: 2}\nseed: 2\n")
    (tmp_path / "b.yaml").write_text("extends: base.yaml\nseed: 3\n")
    (tmp_path / "both.yaml").write_text("extends: [a.yaml, b.yaml]\n")
    recipe = load_recipe(tmp_path / "both.yaml")
    assert (recipe.train.batch_size, recipe.train.steps, recipe.seed) == (1, 2, 3)
