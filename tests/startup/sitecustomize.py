"""Makes garbage collection rare in each Python process that the tests start.

Those processes mostly import torch, Ray or MLflow, and spend a fifth or more of that time collecting.
"""

import gc

gc.set_threshold(200_000, 20, 100)
