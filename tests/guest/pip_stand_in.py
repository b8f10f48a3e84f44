"""Stands in for pip in the guest. The demo installs a wheel dozens of times, and under emulation the real
pip would take most of the test's time. tests/pythons runs the demo with the real one.
"""

import sys

if "--target" in sys.argv:
    import zipfile

    target, wheel = sys.argv[sys.argv.index("--target") + 1 :]
    zipfile.ZipFile(wheel).extractall(target)
