"""`propray tag`, except that workers note each tagged shard's first id in the file named first."""

import sys
from pathlib import Path

from propray import cli, records
from propray.annotate import forms, job, survey

begun = Path(sys.argv.pop(1))


class Witnessed(forms.Form):
    def of(self, tagged, columns):
        with begun.open("a") as file:
            file.write(f"{tagged['id'][0]}\n")
        return super().of(tagged, columns)


job.Target = lambda place, form, kept: forms.Target(place, Witnessed(**vars(form)), kept)
records.SHARD_ROWS = 100
survey.MIN_RANGE_BYTES = 100_000
cli.main()
