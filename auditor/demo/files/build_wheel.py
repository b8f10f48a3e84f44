"""Write the wheel that the first task installs, so that the demo needs no index."""

from zipfile import ZipFile

INFO = "greeter-1.2.dist-info"
FILES = {
    "greeter.py": 'def greet(name):\n    return f"Hello, {name}"\n',
    f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.2\n",
    f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}

with ZipFile("greeter-1.2-py3-none-any.whl", "w") as wheel:
    for name, text in FILES.items():
        wheel.writestr(name, text)
    wheel.writestr(f"{INFO}/RECORD", "".join(f"{name},,\n" for name in (*FILES, f"{INFO}/RECORD")))
