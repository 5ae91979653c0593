# The image for rayjob.yaml.
FROM rayproject/ray:2.61.0-py311-gpu
COPY --chown=ray README.md constraints.txt pyproject.toml /tmp/propray/
COPY --chown=ray jobs /tmp/propray/jobs
COPY --chown=ray propray /tmp/propray/propray
RUN pip install --no-cache-dir --constraint /tmp/propray/constraints.txt /tmp/propray
