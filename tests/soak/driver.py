"""`propray tag`, except that workers note each shard that they begin in the file named first."""

import sys
from pathlib import Path

from propray import cli, records
from propray.annotate import job, spool

begun = Path(sys.argv.pop(1))


class Witnessed(spool.SpooledRows):
    def read(self):
        with begun.open("a") as file:
            file.write(f"part-{self.path.stem}.parquet\n")
        return super().read()


job.SpooledRows = Witnessed
records.CHUNK_ROWS = 100
cli.main()
