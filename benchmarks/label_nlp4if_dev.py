"""Labels the sentences of NLP4IF's 61 dev articles, which come without gold, from PTC's spans.

    python benchmarks/label_nlp4if_dev.py nlp4if/dev.template-output-SLC.out data/ptc nlp4if-dev.jsonl

PTC holds the same articles. A sentence is propaganda if it overlaps one of their spans.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from propray import formats
from propray.api.inputs import source_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("template", help="NLP4IF's template of the sentence task")
    parser.add_argument("ptc", type=Path, help="the folder with train-task-si.labels and dev-task-si.labels")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    articles = {
        article.id: article
        for split in ("train", "dev")
        for article in formats.read_labelled(source_of(arguments.ptc / f"{split}-task-si.labels"))
    }
    rows = []
    for line in formats.read_labelled(source_of(arguments.template)):
        article, start, end = articles[line.doc_id], line.offset, line.offset + len(line.text)
        if article.text[start:end] != line.text:
            raise SystemExit(f"The line {line.id} differs between the two corpora.")
        marked = any(span.start < end and start < span.end for span in article.spans or ())
        rows.append(replace(line, label="propaganda" if marked else "non-propaganda"))
    with arguments.output.open("x", encoding="utf-8") as file:
        file.writelines(json.dumps(row.to_dict()) + "\n" for row in rows)
    print(f"{len(rows):,} lines, of which {sum(row.label == 'propaganda' for row in rows):,} are propaganda.")


if __name__ == "__main__":
    main()
