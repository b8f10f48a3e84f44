"""Compile the modules in the given folders, without running them, so that no start of pytest has to."""

import compileall
import sys
from contextlib import suppress
from pathlib import Path

from _pytest.assertion import rewrite

for folder in sys.argv[1:]:
    compileall.compile_dir(folder, maxlevels=0, quiet=2)
    for path in Path(folder).glob("*test*.py"):
        # pytest offers no public way to rewrite a module without running it. A failure only costs time.
        with suppress(Exception):
            source_stat, code = rewrite._rewrite_test(path, None)  # type: ignore[arg-type]
            cached = path.parent / "__pycache__" / (path.stem + rewrite.PYC_TAIL)
            rewrite._write_pyc(None, code, source_stat, cached)  # type: ignore[arg-type]
