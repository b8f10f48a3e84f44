"""Write the file that a user starts from: a suite, or the settings of a dataset."""

from pathlib import Path

from auditor.errors import InputError
from auditor.suites.dataset_settings import settings_path
from auditor.suites.draft import draft
from auditor.suites.harbor.finding import task_folders
from auditor.suites.loading import load_suite


def is_dataset(path: Path) -> bool:
    if path.is_dir():
        return any(task_folders(path))
    return path.is_file() and path.suffix.lower() in (".jsonl", ".json", ".parquet")


def write_settings(dataset: Path) -> Path:
    path = settings_path(dataset)
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Edit it, or move it away.")
    suite = load_suite(dataset)
    if not suite.is_dataset:
        raise InputError(f"{dataset} is a suite of its own, and needs no settings. Run `audit order` on it.")
    return _write(path, _draft_settings(suite, dataset).encode(errors="replace"))


def write_starter(place: str, for_harness: bool = False) -> Path:
    path = Path(place)
    if path.suffix != ".toml" or path.is_dir():
        path /= "audit.toml"
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Name another: audit init other.toml")
    name = "starter_harness.toml" if for_harness else "starter.toml"
    return _write(path, Path(__file__).with_name(name).read_bytes())


def _write(path: Path, text: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another place.") from None
    return path
