import subprocess
import sys

LOAD = """
import sys

# Windows has none of these modules.
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "termios"]))
import propray

(record,) = propray.load(sys.argv[1]).predict(["the vile crooks met"])
print([record.text[span.start : span.end] for span in record.spans], "ray" in sys.modules)
"""


def test_a_model_loads_and_predicts_without_ray_or_posix_modules(toy_result, monkeypatch):
    # Windows names the user in a variable, which spares torch a look-up in `pwd`.
    monkeypatch.setenv("USERNAME", "ana")
    done = subprocess.run([sys.executable, "-c", LOAD, toy_result.model], capture_output=True, text=True)
    assert done.stdout == "['vile crooks'] False\n", done.stderr
