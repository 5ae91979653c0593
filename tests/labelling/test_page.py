"""The page in a real browser, used from the keyboard."""

import errno
from pathlib import Path

import pytest
from playwright.sync_api import expect

from propray.audit.sheet import Sheet, SheetRow, read_sheet, write_sheet
from tests import toy


@pytest.fixture
def open_tab(browser):
    """Opens a session's page. No script may fail, and nothing may be fetched from elsewhere."""
    problems = []
    browser.set_offline(False)

    def open_tab(session):
        tab = browser.new_page()
        tab.on("pageerror", problems.append)
        tab.on("request", lambda sent: sent.url.startswith(session.address) or problems.append(sent.url))
        tab.goto(session.address)
        expect(tab.locator("#filter")).to_be_focused()
        return tab

    yield open_tab
    assert problems == []


def answer(tab, *keys, typed=""):
    """Types, presses keys, and waits for another row. Gives the text that was answered."""
    text, key = tab.locator("#text").text_content(), tab.locator("#row").get_attribute("data-key")
    tab.keyboard.type(typed)
    for pressed in keys:
        tab.keyboard.press(pressed)
    tab.wait_for_function("key => document.getElementById('row').dataset.key !== key", arg=key)
    return text


def test_from_nothing_to_the_run_command_by_keyboard(start, topics, open_tab, gold_in):
    session = start("corpus.jsonl", "labels.jsonl")
    session.settled()
    tab = open_tab(session)
    first = answer(tab, "Enter", typed="/mortgage")
    expect(tab.locator("#text mark")).to_have_text("mortgage")
    money = answer(tab, "Enter", typed="cash")
    answer(tab, "Escape")
    expect(tab.locator("#focus")).to_have_value("useful:")
    nothing = answer(tab, "0")
    skipped = answer(tab, "ArrowRight")
    mistake = answer(tab, "1")
    assert gold_in("labels.jsonl") == [(money, ["cash"]), (nothing, ["none"]), (mistake, ["cash"])]

    tab.reload()
    expect(tab.locator("#total")).to_have_text("3")
    answer(tab, "Control+z")
    assert answer(tab, "ArrowLeft") == mistake
    expect(tab.locator("#text")).to_have_text(skipped)
    assert (session.state()["labelled"], session.state()["skipped"]) == (2, 0) and first != money

    tab.keyboard.type("ca")
    tab.keyboard.press("F2")
    tab.keyboard.type("money\n")
    expect(tab.locator("#classes")).to_contain_text("money")
    tab.keyboard.press("Escape")
    answer(tab, typed=f"#{nothing}\n")
    expect(tab.locator("#reason")).to_contain_text("You answered none")
    answer(tab, "Shift+Enter", typed="mon")
    assert gold_in("labels.jsonl") == [(money, ["money"]), (nothing, ["mon"])]

    tab.keyboard.type("money*")
    expect(tab.locator("#reason")).to_have_text("Likely to be money")
    assert topics[tab.locator("#text").text_content()] == "money"
    tab.keyboard.press("!")
    expect(tab.locator("#command")).to_contain_text("--set data.train=labels.jsonl")
    tab.get_by_text("Stop labelling").click()
    assert session.running.result(30)["classes"] == {"money": 1, "mon": 1}


def test_text_stays_text_and_failures_show(start, open_tab, browser, gold_in, monkeypatch):
    markup, hebrew = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>', "שלום, עולם!"
    texts = [f"{hebrew} {markup} {'x' * 300} {n}" for n in range(6)]
    Path("classes.txt").write_text("\n".join([markup, hebrew, *(f"topic {n} of many" for n in range(148))]))
    corpus = toy.write_jsonl(Path("corpus.jsonl"), [{"text": text} for text in texts])
    session = start(corpus, "labels.jsonl", classes="classes.txt", multi_label=True)
    session.settled()
    tab, other_tab = open_tab(session), open_tab(session)
    tab.set_viewport_size({"width": 340, "height": 700})
    assert tab.evaluate("getComputedStyle(document.getElementById('text')).direction") == "rtl"
    assert tab.evaluate("document.documentElement.scrollWidth") == 340

    expect(tab.locator("#options [aria-selected=true]")).to_have_count(0)
    text = answer(tab, "Enter", typed="to 147\n<img\nשל\n")
    saved = [(text, ["topic 147 of many", markup, hebrew])]
    assert text in texts and gold_in("labels.jsonl") == saved
    assert tab.locator("main img, main script").count() == 0 and not tab.evaluate("window.ran")

    answer(other_tab, "0")
    expect(other_tab.locator("#error")).to_contain_text("changed in another tab")

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    unsaved = tab.locator("#text").text_content()
    with monkeypatch.context() as full_disk:
        full_disk.setattr("os.fsync", fail)
        tab.keyboard.press("0")
        expect(tab.locator("#error")).to_contain_text("No space left on device")
    expect(tab.locator("#saved")).to_have_text("Not saved")
    browser.set_offline(True)
    tab.keyboard.press("0")
    expect(tab.locator("#offline")).to_contain_text("connection to propray is lost")
    assert gold_in("labels.jsonl") == saved
    browser.set_offline(False)
    expect(tab.locator("#offline")).to_be_hidden()
    assert answer(tab, "0") == unsaved
    expect(tab.locator("#saved")).to_have_text("Saved")
    assert gold_in("labels.jsonl") == [*saved, (unsaved, [])]


def test_an_audit_shows_its_question_and_digits_type_classes_that_are_numbers(start, open_tab):
    rows = [SheetRow(f"r{n}", str(n), f"text {n}") for n in range(2)]
    write_sheet(Sheet("label", "Is it spam?", ["0", "1"], rows), Path("sheet.csv"))
    tab = open_tab(start(audit="sheet.csv"))
    expect(tab.locator("#reason")).to_have_text("Is it spam?")
    expect(tab.locator("#search")).to_be_hidden()
    assert tab.locator("#options .meter, #options .active").count() == 0
    answer(tab, "1", "Enter")
    answer(tab, "0", "Enter")
    expect(tab.locator("#empty")).to_contain_text("Every row is answered")
    assert [row.answer for row in read_sheet(Path("sheet.csv")).rows] == ["1", "0"]
