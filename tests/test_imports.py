import subprocess
import sys

SCRIPT = """
import sys
import propray

propray.convert("gold.csv", "gold.jsonl")
propray.check_data(["gold.csv"])
assert propray.evaluate("gold.jsonl", "gold.csv")["score"] == 1
try:
    propray.tag("missing.csv", "out", model="missing")
except propray.ProprayError:
    print(sorted({"torch", "transformers", "ray", "mlflow", "sklearn"} & set(sys.modules)))
"""


def test_commands_without_a_network_import_no_large_library(tmp_path):
    (tmp_path / "gold.csv").write_text("text,label\na town,place\na crook,person\n")
    ran = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "[]\n", ran.stderr
