import csv
import json
import shutil

import pytest

import propray
from tests import toy

HOSTILE = "<script>document.title='run'</script>"
FORMULA = "=1+$x_{"


@pytest.fixture(scope="module")
def swept(toy_recipe, tmp_path_factory):
    """A sweep whose label, silver and variants' names would all do harm if they were not text."""
    folder = tmp_path_factory.mktemp("report")
    overrides = {"store": folder / "store", "method.student_steps": 30, "train.steps": 30}
    for seed, (role, count) in enumerate({"train": 40, "dev": 7, "test": 10, "pool": 80}.items()):
        rows = [record.to_dict() for record in toy.documents(count, seed)]
        for row in rows:
            row["text"] = row["text"].replace(".\n", f" {HOSTILE}.\n") if role == "pool" else row["text"]
            row["spans"] = [{**span, "label": HOSTILE} for span in row["spans"]]
        overrides[f"data.{role}"] = toy.write_jsonl(folder / f"{role}.jsonl", rows)
    overrides["sweep"] = {"variants": {FORMULA: {"method.ratio": "1:1"}, HOSTILE: {"method.silver_size": 50}}}
    propray.sweep(toy_recipe, {"seed": [0, 1, 2]}, overrides, output=folder / "out")
    return folder / "out"


def test_in_a_browser_plots_show_nothing_is_fetched_and_text_stays_text(swept, browser):
    page, problems, requests = browser.new_page(), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    address = (swept / "report.html").as_uri()
    page.goto(address)

    widths = {
        image.get_attribute("alt"): image.evaluate("i => i.naturalWidth")
        for image in page.locator("img").all()
    }
    assert [title.removeprefix("Score against ") for title in widths] == [
        "ratio",
        "silver size",
        "iteration",
        "variant",
        "Share of the silver marked",
    ]
    assert min(widths.values()) > 500
    assert problems == [] and [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("script").count() == 0 and page.title() == "toy: did the silver help?"
    assert (
        page.locator("p").first.inner_text()
        == json.loads((swept / "sweep.json").read_text())["verdict"]["sentence"]
    )
    assert page.locator("#samples h3").first.inner_text() == HOSTILE
    assert f"{HOSTILE}." in page.locator("#samples").inner_text()
    assert HOSTILE in page.locator("table").first.inner_text()


def test_the_csv_has_every_model_and_no_formula(swept):
    with (swept / "report.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 3 * 5 and {row["variant"] for row in rows} == {f"'{FORMULA}", HOSTILE}
    for row in (row for row in rows if row["role"] == "student"):
        entry = json.loads((swept / "cells" / row["cell"] / "result.json").read_text())["iterations"][
            int(row["iteration"])
        ]
        assert float(row["test_score"]) == entry["test"]["f1"]
        assert float(row["gain_low"]) <= float(row["mean_gain"]) <= float(row["gain_high"])


def test_a_moved_sweep_is_reported_and_analysed_without_its_store(swept, command, tmp_path):
    shutil.copytree(swept, tmp_path / "moved")
    shutil.rmtree(swept.parent / "store")
    (tmp_path / "moved/report.html").unlink()
    code, out, _ = command("report", "moved")
    assert code == 0 and "95% interval" in out
    assert (tmp_path / "moved/report.html").read_bytes() == (swept / "report.html").read_bytes()
    code, out, _ = command("analyze", "significance", "moved")
    assert code == 0 and "Kruskal-Wallis p" in out and "teachers and students" in out


def test_a_single_run_opens_with_its_score_and_claims_nothing_of_the_silver(
    toy_recipe, toy_result, command, browser
):
    page = browser.new_page()
    page.goto((toy_recipe.parent / "out/report.html").as_uri())
    assert page.title() == "toy: can I use this model?"
    assert f"{100 * toy_result.test['score']:.2f}\n95% interval" in page.locator("#headline").inner_text()
    verdict = page.locator("#verdict").inner_text()
    assert "one seed cannot show" in verdict and "No control was trained" in verdict
    assert page.locator("#predictions mark").count() and page.locator("#samples mark").count()
    assert page.locator("h2 + h2, h3 + h3, h3 + h2").count() == 0
    assert "fewer than 3 seeds" in command("analyze", "significance", toy_recipe.parent / "out")[1]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "neither"), ("{", "damaged"), ('{"format": 9}', "Upgrade")]
)
def test_a_folder_that_cannot_be_reported_on_exits_with_2(command, tmp_path, content, message):
    if content:
        (tmp_path / "result.json").write_text(content)
    code, _, error = command("report", ".")
    assert code == 2 and message in error
