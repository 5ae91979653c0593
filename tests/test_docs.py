import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_page_of_keys_is_current_and_explains_every_key():
    made = subprocess.run([sys.executable, ROOT / "docs/make_keys.py"], capture_output=True, text=True).stdout
    assert made == (ROOT / "docs/keys.md").read_text(), "Run `make keys`."
    assert "| None" not in made


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"
