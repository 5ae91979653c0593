import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import propray
from propray import records
from propray.api.inputs import source_of
from propray.inference import shards
from propray.store.files import read_json, write_json
from tests import toy
from tests.toy import rows_in


@pytest.fixture
def tag(toy_result, monkeypatch):
    monkeypatch.setattr(records, "SHARD_ROWS", 4)

    def tag(source, output, **options):
        return propray.tag(source, output, **{"model": toy_result.model, "backend": "local", **options})

    return tag


def test_ids_and_other_columns_are_kept_under_one_schema(tag, tmp_path):
    rows = [{"key": n, "body": "the town met", "meta": {}} for n in range(4)]
    rows += [
        {"key": 4, "body": "the vile crooks met", "spans": "mine", "text": "other", "views": 1.5},
        {"body": None},
    ]
    totals = tag(
        toy.write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out", text_column="body", id_column="key"
    )
    assert (totals["rows"], totals["rejected"], totals["spans"]) == (5, 1, 1)
    first, second = sorted((tmp_path / "out").rglob("*.parquet"))
    assert pq.read_schema(first).equals(pq.read_schema(second))
    found = pq.read_table(tmp_path / "out").to_pylist()
    assert [row["id"] for row in found] == ["0", "1", "2", "3", "4"]
    assert (found[4]["input_spans"], found[4]["input_text"], found[4]["views"]) == ("mine", "other", 1.5)
    assert [(span["start"], span["end"]) for span in found[4]["spans"]] == [(4, 15)]
    (rejected,) = (tmp_path / "out/_rejected").iterdir()
    assert json.loads(rejected.read_text())["line"] == 6


def test_parquet_columns_keep_their_types_and_tagged_output_can_be_tagged_again(tag, tmp_path):
    table = pa.table(
        {
            "text": ["the disaster met on monday"],
            "n": pa.array([1], pa.int8()),
            "at": pa.array([10**9 + 1], pa.timestamp("ns")),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    tag(tmp_path / "in.parquet", tmp_path / "once")
    tag(tmp_path / "once", tmp_path / "twice.parquet")
    twice = pq.read_table(tmp_path / "twice.parquet")
    assert twice.select(["text", "n", "at"]).equals(table)
    assert twice["input_spans"].to_pylist() == twice["spans"].to_pylist() != [[]]


def test_a_column_whose_types_cannot_be_joined_names_both_files(tag, tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(
        pa.table({"text": ["a"], "at": pa.array([1], pa.timestamp("ms"))}), tmp_path / "in/a.parquet"
    )
    pq.write_table(pa.table({"text": ["b"], "at": ["unknown"]}), tmp_path / "in/b.parquet")
    with pytest.raises(
        propray.DataError, match=r"'at' is timestamp.* in .*a.parquet but string in .*b.parquet"
    ):
        tag(tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet", "out"])
def test_other_columns_come_out_with_the_values_that_went_in(tag, tmp_path, output):
    rows = [
        {
            "text": "a",
            "votes": {f"user{n}": n},
            "year": "unknown" if n > 6 else 2020,
            "mixed": [True, 1.5][n % 2],
        }
        | {"meta": {"site": "x", "tags": [{"late": 1} if n == 9 else {"early": 1}]}, "same": {"n": n}}
        for n in range(10)
    ]
    tag(toy.write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / output)
    written = propray.formats.read_labelled(source_of(tmp_path / output))
    assert json.dumps([{"text": record.text, **record.columns} for record in written]) == json.dumps(rows)
    if output != "out.jsonl":
        assert pq.read_table(tmp_path / output)["same"].type == pa.struct({"n": pa.int64()})


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "out.parquet"])
def test_a_file_output_is_in_input_order_and_reads_back(tag, tmp_path, name):
    gold = toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(10, 5))
    assert tag(gold, tmp_path / name) == tag(gold, tmp_path / name)
    written = propray.formats.read_labelled(source_of(tmp_path / name))
    assert [record.id for record in written] == [f"5-{n}" for n in range(10)]
    assert propray.evaluate(tmp_path / name, gold)["f1"] > 0.95


def test_a_rerun_after_a_failure_tags_only_unfinished_shards(tag, tmp_path, monkeypatch, work):
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(15, 5))
    write = shards.write_shard

    def third_fails(table, totals, path, **options):
        assert not path.stem.endswith("08"), "the disk fails"
        write(table, totals, path, **options)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="the disk fails"):
        patch.setattr(shards, "write_shard", third_fails)
        tag(source, tmp_path / "out")
    resumed, again = tag(source, tmp_path / "out"), tag(source, tmp_path / "out")
    assert [int(shard.output.stem[-6:]) for shard in work["shards"]] == [0, 4, 8, 12, 8, 12]
    assert resumed["spans"] == again["spans"] == tag(source, tmp_path / "clean")["spans"]
    assert rows_in(tmp_path / "out") == rows_in(tmp_path / "clean")


def test_a_folder_that_has_grown_costs_only_its_new_files(tag, tmp_path, work):
    (tmp_path / "in").mkdir()
    toy.write_jsonl(tmp_path / "in/b.jsonl", [{"text": "the disaster met", "views": 1}] * 6)
    tag(tmp_path / "in", tmp_path / "out")
    work["shards"].clear()
    toy.write_jsonl(tmp_path / "in/a.jsonl", [{"text": "a road", "views": 0.5, "site": "x"}, {"text": None}])
    totals = tag(tmp_path / "in", tmp_path / "out")
    assert [len(shard.rows) for shard in work["shards"]] == [1]
    assert (totals["rows"], totals["rejected"]) == (7, 1)
    assert len({pq.read_schema(file).to_string() for file in tmp_path.glob("out/*.parquet")}) == 1
    found = [(row["views"], row["site"]) for row in rows_in(tmp_path / "out")]
    assert found == [(1.0, None)] * 6 + [(0.5, "x")]


def test_a_removed_or_changed_file_costs_only_its_range(tag, tmp_path, work, monkeypatch):
    monkeypatch.setattr("propray.annotate.plan._MAX_FILES_IN_RANGE", 1)
    (tmp_path / "in").mkdir()
    for name in "abc":
        toy.write_jsonl(tmp_path / f"in/{name}.jsonl", [{"id": "same", "text": name}, {"text": None}])
    assert tag(tmp_path / "in", tmp_path / "out")["rows"] == 3
    (tmp_path / "in/a.jsonl").unlink()
    toy.write_jsonl(tmp_path / "in/b.jsonl", [{"id": "same", "text": "new"}])
    assert (
        tag(tmp_path / "in", tmp_path / "out")["rejected"] == len(list(tmp_path.glob("out/_rejected/*"))) == 1
    )
    assert sorted(row["text"] for row in rows_in(tmp_path / "out")) == ["c", "new"]
    assert len(work["shards"]) == 4


def test_a_cut_off_input_is_named_every_time_until_it_is_whole(tag, tmp_path):
    whole = gzip.compress(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(400, 5)).read_bytes())
    (tmp_path / "in.jsonl.gz").write_bytes(whole[:-200])
    for _ in range(2):
        with pytest.raises(propray.DataError, match=r"in.jsonl.gz is cut off"):
            tag(tmp_path / "in.jsonl.gz", tmp_path / "out")
    (tmp_path / "in.jsonl.gz").write_bytes(whole)
    assert tag(tmp_path / "in.jsonl.gz", tmp_path / "out")["rows"] == len(rows_in(tmp_path / "out")) == 400


def test_the_real_openwebtext_shard_is_tagged(tag, real_data, tmp_path):
    totals = tag(real_data / "openwebtext", tmp_path / "out")
    assert (totals["rows"], totals["rejected"]) == (149, 0)
    assert len({row["id"] for row in rows_in(tmp_path / "out")}) == 149


def test_a_changed_input_leaves_nothing_stale(tag, tmp_path):
    tag(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(15, 5)), tmp_path / "out")
    tag(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(2, 6)), tmp_path / "out")
    assert [row["id"] for row in rows_in(tmp_path / "out")] == ["6-0", "6-1"]


def test_outputs_that_would_lose_something_are_refused(tag, toy_result, tmp_path):
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(2, 5))
    tag(source, tmp_path / "out", model=toy_result.iterations[0]["model"])
    with pytest.raises(propray.ConfigError, match="another model"):
        tag(source, tmp_path / "out", model=toy_result.iterations[1]["model"])
    with pytest.raises(propray.ConfigError, match="is the input"):
        tag(source, source)
    with pytest.raises(propray.ConfigError, match="not written by"):
        tag(source, toy.write_jsonl(tmp_path / "mine.jsonl", [{"text": "keep"}]))


def test_an_output_that_the_inputs_pattern_would_find_is_refused(tag, tmp_path):
    toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(2, 5))
    with pytest.raises(propray.ConfigError, match="is the input"):
        tag(tmp_path / "*.jsonl", tmp_path / "tagged.jsonl")
    assert tag(tmp_path / "*.jsonl", tmp_path / "tagged")["rows"] == 2


def test_another_input_does_not_replace_tagged_rows_but_a_wider_one_adds_to_them(tag, tmp_path, work):
    for month in ("jan", "feb"):
        toy.write_jsonl(tmp_path / f"{month}.jsonl", [{"text": month}])
    tag(tmp_path / "jan.jsonl", tmp_path / "out")
    with pytest.raises(propray.ConfigError, match=r"holds the tagged rows of .*jan.jsonl"):
        tag(tmp_path / "feb.jsonl", tmp_path / "out")
    assert tag(tmp_path / "*.jsonl", tmp_path / "out")["rows"] == len(work["shards"]) == 2


def test_a_file_stays_in_input_order_when_the_input_grows(tag, tmp_path, work):
    for name in "bca":
        toy.write_jsonl(tmp_path / f"{name}.jsonl", [{"text": name}])
        tag(tmp_path / "*.jsonl", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["text"].to_pylist() == ["a", "b", "c"]
    assert [len(shard.rows) for shard in work["shards"]] == [1, 1, 3]


@pytest.mark.parametrize(("unit", "output"), [("paragraph", "out"), ("sentence", "out.jsonl")])
def test_each_piece_is_a_row_that_points_into_its_document(tag, command, toy_result, tmp_path, unit, output):
    texts = {
        "a": "Thé town met. The vile crooks met.\n\n  A road.",
        "blank": " \u00a0\n",
        "b": "The town met",
    }
    source = toy.write_jsonl(
        tmp_path / "in.jsonl", [{"id": n, "text": t, "url": n} for n, t in texts.items()]
    )
    assert tag(source, tmp_path / output, unit=unit)["rows"] == {"paragraph": 3, "sentence": 4}[unit]
    pieces = propray.formats.read_labelled(source_of(tmp_path / output))
    for piece in pieces:
        assert (
            texts[piece.doc_id][piece.offset :].startswith(piece.text)
            and piece.columns["url"] == piece.doc_id
        )
    piped = command("tag", source, "-", "--model", toy_result.model, "--unit", unit)[1].splitlines()
    assert [json.loads(line)["id"] for line in piped] == [piece.id for piece in pieces]
    tag(source, tmp_path / "best", unit=unit, keep_top=0.01, by="spans")
    assert [row["id"] for row in rows_in(tmp_path / "best")] == [
        max(pieces, key=lambda one: len(one.spans)).id
    ]


@pytest.mark.parametrize("depth", [18, 60, 900])
def test_a_deeply_nested_value_is_tagged_and_reads_back(tag, tmp_path, depth):
    value = '{"a": [' * (depth // 2) + "1" + "]}" * (depth // 2)
    (tmp_path / "in.jsonl").write_text(f'{{"text": "a"}}\n{{"text": "b", "meta": {value}}}\n')
    tag(tmp_path / "in.jsonl", tmp_path / "out")
    assert json.dumps(propray.formats.read_labelled(source_of(tmp_path / "out"))[1].columns["meta"]) == value


@pytest.mark.parametrize(
    ("output", "options"), [("out", {}), ("out", {"keep": "spans<9"}), ("out.jsonl", {})]
)
def test_overwrite_replaces_another_models_rows_at_once(
    tag, toy_result, tmp_path, monkeypatch, output, options
):
    source, output = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(9, 5)), tmp_path / output
    first, second = (iteration["model"] for iteration in toy_result.iterations[:2])
    tag(source, output, model=first, **options)
    before, write = propray.formats.read_labelled(source_of(output)), shards.write_shard

    def last_fails(table, totals, path, **options):
        assert len(table) > 1, "the disk fails"
        write(table, totals, path, **options)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="the disk fails"):
        patch.setattr(shards, "write_shard", last_fails)
        tag(source, output, model=second, overwrite=True, **options)
    assert propray.formats.read_labelled(source_of(output)) == before
    tag(source, output, model=second, overwrite=True, **options)
    tag(source, tmp_path / "clean", model=second)
    after, clean = (propray.formats.read_labelled(source_of(path)) for path in (output, tmp_path / "clean"))
    assert [one.spans for one in after] == [one.spans for one in clean] != [one.spans for one in before]


def test_linked_folders_are_read_once(tag, tmp_path):
    for name in ("in", "elsewhere"):
        (tmp_path / name).mkdir()
        toy.write_jsonl(tmp_path / name / "a.jsonl", [{"text": name}])
    (tmp_path / "in/more").symlink_to("../elsewhere")
    (tmp_path / "elsewhere/back").symlink_to("../in")
    assert tag(tmp_path / "in", tmp_path / "out")["rows"] == 2


def test_labels_that_are_not_text_pass_through_and_no_number_is_rounded(tag, tmp_path):
    toy.write_jsonl(tmp_path / "a.jsonl", [{"text": "a", "label": True, "labels": [1, 0], "n": 2**60 + 1}])
    tag(tmp_path / "*.jsonl", tmp_path / "out")
    (row,) = rows_in(tmp_path / "out")
    assert (row["input_label"], row["input_labels"]) == (True, [1, 0])
    toy.write_jsonl(tmp_path / "b.jsonl", [{"text": "b", "n": 1.5}])
    with pytest.raises(propray.DataError, match="column 'n'"):
        tag(tmp_path / "*.jsonl", tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "content", "texts", "rejected"),
    [
        ("in.csv", b"id,text\n1,caf\xe9\n2,tea\n", ["tea"], 1),
        ("in.csv", b'id, text\n1, tea\n2, "a, b"\n', ["tea", "a, b"], 0),
        ("in.tsv", b"text\nyes, tea\n", ["yes, tea"], 0),
        ("in.tsv", b'id\ttext\n1\t"two\nlines"\n', ["two\nlines"], 0),
    ],
)
def test_tables_as_people_save_them(tag, tmp_path, name, content, texts, rejected):
    (tmp_path / name).write_bytes(content)
    assert tag(tmp_path / name, tmp_path / "out")["rejected"] == rejected
    assert [row["text"] for row in rows_in(tmp_path / "out")] == texts


def test_a_stray_quote_in_a_tsv_swallows_no_rows(tag, tmp_path):
    (tmp_path / "in.tsv").write_text('id\ttext\n1\t"We will win\n2\tand then\n3\trest."\n')
    tag(tmp_path / "in.tsv", tmp_path / "out")
    assert [row["text"] for row in rows_in(tmp_path / "out")] == ['"We will win', "and then", 'rest."']


def test_no_name_makes_a_file_pass_for_the_leftover_of_an_earlier_release(tag, tmp_path):
    source, output = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "a"}]), tmp_path / "corpus.propray"
    tag(source, output)
    (output / "_tagged").mkdir()
    own = toy.write_jsonl(output / "_tagged/own.jsonl", [{"text": "b"}])
    tag(source, output)
    assert len(rows_in(output)) == 1 and own.is_file()


def test_a_slice_that_begins_with_bad_rows_counts_them_against_the_whole_input(tag, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.annotate.survey.MIN_RANGE_BYTES", 1)
    monkeypatch.setattr("propray.formats.corpus._EARLY_CHECK_ROWS", 12)
    pq.write_table(pa.table({"text": ["a"] * 16 + [None] * 12}), tmp_path / "in.parquet", row_group_size=16)
    totals = tag(tmp_path / "in.parquet", tmp_path / "out", max_rejected=0.5)
    assert (totals["rows"], totals["rejected"]) == (16, 12)


@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_later_file_that_begins_with_bad_rows_counts_them_against_the_whole_input(
    tag, tmp_path, monkeypatch, is_added_later
):
    monkeypatch.setattr("propray.annotate.plan._MAX_FILES_IN_RANGE", 1)
    monkeypatch.setattr("propray.formats.corpus._EARLY_CHECK_ROWS", 12)
    toy.write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}] * 16)
    if is_added_later:
        tag(tmp_path / "*.jsonl", tmp_path / "out")
    toy.write_jsonl(tmp_path / "b.jsonl", [{"text": None}] * 12 + [{"text": "b"}])
    totals = tag(tmp_path / "*.jsonl", tmp_path / "out", max_rejected=0.5)
    assert (totals["rows"], totals["rejected"]) == (17, 12)
    with pytest.raises(propray.DataError, match="12 bad rows among 29 read"):
        tag(tmp_path / "*.jsonl", tmp_path / "out")


def as_format_1(output):
    """Turn an output into what c9ca9cc wrote, which numbered its shards and took no columns from folders."""
    manifest, bundles = read_json(output / "_propray.json"), []
    for one in manifest["job"].pop("ranges"):
        tables = [pq.read_table(output / name) for name in one["shards"].values()]
        for number, (name, table) in enumerate(zip(one["shards"].values(), tables, strict=True)):
            (output / name).unlink()
            table, file = table.select(records.FIELDS), output / f"part-{one['name']}-{number:06}.parquet"
            shards.write_shard(table, shards.Totals(len(table)), file, first_wins=False)
        bundles.append(one | {"rows": list(map(len, tables)), "tally": one["row_counts"], "columns": []})
    marker = manifest["job"] | {"format": 1, "input": manifest["inputs"], "bundles": bundles}
    write_json(output / "_propray.json", marker)


def test_shards_of_format_1_stay_in_order_when_the_missing_ones_are_tagged(tag, tmp_path, monkeypatch):
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"id": n, "text": "a"} for n in range(14)])
    tag(source, tmp_path / "out")
    as_format_1(tmp_path / "out")
    for number in (1, 3):
        next(tmp_path.glob(f"out/*-{number:06}.parquet")).unlink()
    monkeypatch.setattr(records, "SHARD_ROWS", 1)
    tag(source, tmp_path / "out")
    assert [row["id"] for row in rows_in(tmp_path / "out")] == list(map(str, range(14)))


def test_shards_of_format_1_get_the_columns_of_their_folders_without_the_model(tag, tmp_path, work):
    for site in ("news", "web"):
        (tmp_path / f"in/site={site}").mkdir(parents=True)
        toy.write_jsonl(tmp_path / f"in/site={site}/a.jsonl", [{"text": "the vile crooks met"}] * 5)
        tag(tmp_path / "in", tmp_path / "out")
        if site == "news":
            as_format_1(tmp_path / "out")
    found = [(row["site"], len(row["spans"])) for row in rows_in(tmp_path / "out")]
    assert found == [("news", 1)] * 5 + [("web", 1)] * 5 and len(work["shards"]) == 4
