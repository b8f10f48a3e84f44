import pytest

from reports.document import Report

# `trial TASK LINE [OPTIONS]` runs a line of shell in a container of its own, and notes whether it passed.
HARNESS = """\
echo task,pass > results.csv
trial() {
    task=$1 line=$2; shift 2
    docker run --rm -l audit.task=$task -l audit.run=$AUDIT_RUN "$@" $IMAGE sh -c "$line"
    echo $task,$(($? == 0)) >> results.csv
}
"""


@pytest.fixture
def write_harness(tmp_path, busybox_image):
    def write(script):
        (tmp_path / "harness.sh").write_text(f"IMAGE={busybox_image}\n{HARNESS}{script}\n")
        return ["watch", "--results=results.csv", "--out=run", "--", "sh", "harness.sh"]

    return write


@pytest.fixture
def report_in(tmp_path):
    return lambda out="run": Report.model_validate_json((tmp_path / out / "report.json").read_text())


@pytest.fixture
def watch(audit, write_harness, report_in):
    def run(script, **options):
        return audit(*write_harness(script), **options), report_in()

    return run
