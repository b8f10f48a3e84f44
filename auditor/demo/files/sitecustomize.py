"""Spare pip its garbage collection, a third of its time: the proofs run it two dozen times."""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)
