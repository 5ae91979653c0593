"""Whether a token classifier gives the same entities through propray as through the transformers pipeline.

python benchmarks/agreement.py data/ptc/dev-articles
"""

import argparse
from typing import Any

from material import real_sentences
from transformers import pipeline

import propray
from propray.nn.encoders import SAFE_LOADING


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--model", default="dslim/bert-base-NER")
    parser.add_argument("--sentences", type=int, default=200)
    arguments = parser.parse_args()
    sentences = real_sentences(arguments.text, arguments.sentences)
    records = propray.load(arguments.model, precision="fp32").predict(sentences)
    reference = pipeline(
        "token-classification", arguments.model, aggregation_strategy="first", model_kwargs={**SAFE_LOADING}
    )
    theirs: Any = reference(sentences)
    same = 0
    for record, entities in zip(records, theirs, strict=True):
        ours = {(span.start, span.end, span.label) for span in record.spans or ()}
        wanted = {(entity["start"], entity["end"], entity["entity_group"]) for entity in entities}
        same += ours == wanted
        for start, end, label in sorted(ours ^ wanted):
            side = "propray" if (start, end, label) in ours else "the pipeline"
            print(f"Only {side}: {label} {record.text[start:end]!r} in {record.text!r}")
    print(f"{same} of {len(sentences)} sentences agree. The pipeline finds {sum(map(len, theirs))} entities.")


if __name__ == "__main__":
    main()
