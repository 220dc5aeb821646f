"""Baseline fitting methods and an independent simulator. Run from a clone: `python -m baselines.compare`."""

import os

# The matrices are small. NumPy's and SciPy's thread pools would busy-wait, and slow the fits many times over.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
