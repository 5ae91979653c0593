"""Checks that a token classifier finds the same entities in propray as in the transformers pipeline.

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
    pipeline_entities: Any = reference(sentences)
    agreeing = 0
    for record, entities in zip(records, pipeline_entities, strict=True):
        propray_spans = {(span.start, span.end, span.label) for span in record.spans or ()}
        pipeline_spans = {(entity["start"], entity["end"], entity["entity_group"]) for entity in entities}
        agreeing += propray_spans == pipeline_spans
        for start, end, label in sorted(propray_spans ^ pipeline_spans):
            side = "propray" if (start, end, label) in propray_spans else "the pipeline"
            print(f"Only {side}: {label} {record.text[start:end]!r} in {record.text!r}")
    entity_count = sum(map(len, pipeline_entities))
    print(f"{agreeing} of {len(sentences)} sentences agree. The pipeline finds {entity_count} entities.")


if __name__ == "__main__":
    main()
