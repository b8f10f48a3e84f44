import shlex
import subprocess
from contextlib import contextmanager

import pytest

from auditor.scoring.channels import LABELS
from tests.certify.suites import (
    GIT_RESET,
    REPOSITORY,
    SOUND,
    assert_certified,
    certify,
    certify_path,
    channels,
    check,
    failures,
    harbor_task,
    toml,
    write,
)
from tests.machines.kinds import container_commands

EVERY = set(LABELS)
FILES = EVERY - {"processes", "ports"}
# Enough for the canaries, which come first.
ONLY_CANARIES = {"budget": 3}


def test_a_git_reset_clears_the_workdir_and_nothing_else(tmp_path, image):
    report = certify(tmp_path, toml(image=image, setup=REPOSITORY, reset=GIT_RESET))
    assert channels(report, "cleared") == {"workdir", "ignored"}
    assert channels(report, "leaks") | channels(report, "unusable") == EVERY - {"workdir", "ignored"}
    assert channels(report, "leaks") >= {"home", "tmp", "packages", "processes", "ports"}
    assert failures(report) == {"isolation": []}
    assert report.certificate.tasks_at_risk == ["sound"]


@pytest.mark.parametrize(
    ("reset", "cleared"),
    [
        ("git clean -fd && git reset --hard", {"workdir"}),
        ("git clean -fdx", {"ignored"}),
        ("rm -rf /tmp/* ~/.cache", {"tmp", "cache"}),
        ("kill -9 -1; sleep 0.5", {"processes", "ports"}),
    ],
)
def test_each_reset_gets_credit_for_what_it_clears(tmp_path, reset, cleared):
    report = certify(tmp_path, toml(setup=REPOSITORY, reset=reset), **ONLY_CANARIES)
    assert channels(report, "cleared") == cleared


@pytest.mark.parametrize(("is_made_again", "cleared"), [(False, {"tmp"}), (True, {"tmp", "packages"})])
def test_deleting_a_virtualenv_clears_packages_only_if_it_is_made_again(tmp_path, is_made_again, cleared):
    make = "python3 -m venv --without-pip /tmp/env"
    reset = "rm -rf /tmp/env /tmp/audit-*" + f"; {make}" * is_made_again
    suite = toml(setup=make, reset=reset, env={"PATH": "/tmp/env/bin:${PATH}"})
    assert channels(certify(tmp_path, suite, **ONLY_CANARIES), "cleared") == cleared


def test_pip_can_uninstall_the_package_canary(tmp_path, debian_image):
    reset = "pip freeze | grep -i canary | xargs -r pip uninstall -y --break-system-packages"
    report = certify(tmp_path, toml(image=debian_image, reset=reset), **ONLY_CANARIES)
    assert channels(report, "cleared") == {"packages"}


def test_a_reset_that_clears_everything_is_certified(tmp_path, busybox_image):
    places = "/workspace /root /tmp /var/tmp /dev/shm /usr/local/bin"
    reset = f"kill -9 -1; find {places} -mindepth 1 -maxdepth 1 | xargs rm -rfv /etc/audit-*"
    report = certify(tmp_path, toml(image=busybox_image, reset=reset))
    assert channels(report, "cleared") == EVERY
    assert_certified(report)


def test_a_reset_that_fails_is_named_and_everything_leaks_on_busybox(tmp_path, busybox_image):
    report = certify(tmp_path, toml(image=busybox_image, reset=GIT_RESET), **ONLY_CANARIES)
    assert channels(report, "leaks") == EVERY
    assert check(report, "isolation").warnings == [
        "The reset exited with 127, so it may have stopped part way."
    ]


def test_a_reset_that_breaks_the_search_is_not_taken_for_a_clean_one(tmp_path):
    report = certify(tmp_path, toml(reset="rm -rf /workspace"), **ONLY_CANARIES)
    assert channels(report, "cleared") == set()
    assert check(report, "isolation").status == "unknown"


def test_on_fresh_machines_only_a_mount_leaks(tmp_path, image):
    report = certify(tmp_path, toml(image=image, setup=REPOSITORY, mounts=[{"target": "/shared cache"}]))
    assert channels(report, "leaks") == {"mount:/shared cache"}
    assert channels(report, "cleared") | channels(report, "unusable") == EVERY
    assert failures(report) == {"isolation": []}


def test_a_mount_is_waived_only_if_every_task_waives_it(tmp_path):
    waived = SOUND | {"waive": {"isolation": "The cache holds only downloads."}}
    mounts = [{"target": "/cache"}]
    report = certify(tmp_path / "all", toml(waived, mounts=mounts))
    assert_certified(report)
    assert [row.name for row in report.channels if row.waived] == ["mount:/cache"]
    report = certify(tmp_path / "one", toml(waived, SOUND | {"id": "other"}, mounts=mounts))
    assert (report.verdict, report.certificate.tasks_at_risk) == ("refused", ["other"])
    assert not any(row.waived for row in report.channels)


def test_what_a_user_may_not_write_is_unusable_and_no_bar(tmp_path, busybox_image):
    harbor_task(tmp_path / "tasks/one", busybox_image, dockerfile="USER nobody\n")
    report = certify_path(tmp_path / "tasks", tmp_path / "run")
    assert channels(report, "cleared") == {"tmp", "shm", "processes", "ports"}
    assert channels(report, "unusable") == FILES - {"tmp", "shm"}
    assert check(report, "isolation").status == "pass"


@contextmanager
def containers(image, count):
    def docker(*words):
        return subprocess.check_output(["docker", *words], text=True).strip()

    names = [docker("run", "-d", "--init", "--network", "none", image, "sleep", "900") for _ in range(count)]
    try:
        yield names
    finally:
        docker("rm", "-f", *names)


@pytest.mark.parametrize(("pool", "reset"), [(1, None), (3, None), (1, "true")])
def test_a_provider_that_hands_back_used_sandboxes_is_refused(tmp_path, busybox_image, pool, reset):
    with containers(busybox_image, pool) as names:
        write(tmp_path, {"pool": "\n".join(names) + "\n"})
        # Each is handed out under a new name.
        create = 'next=$(head -n 1 pool); sed -i 1d pool; echo "$next" >> pool; echo "$next.$$"'
        commands = {"create": create, "exec": 'docker exec -i "${AUDIT_MACHINE%.*}" sh', "destroy": "true"}
        report = certify(tmp_path, toml(**commands, reset=reset))
    assert (report.verdict, failures(report)) == ("refused", {"isolation": []})
    assert check(report, "isolation").summary.startswith("New machines are not new")
    assert channels(report, "leaks") >= EVERY
    assert (check(report, "reference").status, report.executions) == ("unknown", 0)


def _own_sandboxes(image, folder, options=""):
    return container_commands(image, folder, options).model_dump(exclude={"folder"})


def test_an_honest_provider_passes_and_is_certified_once_what_cannot_be_seen_is_waived(
    tmp_path, busybox_image
):
    task = SOUND | {"waive": {"pinning": "create names the image.", "infra": "create sets the limits."}}
    report = certify(tmp_path, toml(task, **_own_sandboxes(busybox_image, tmp_path)), trials=1)
    assert channels(report, "cleared") == EVERY
    assert report.verdict == "certified"
    assert check(report, "pinning").summary == "Passes only by waiver: the sandbox's image cannot be seen."
    assert check(report, "infra").summary == "Passes only by waiver: a limit was not enforced."


def test_a_folder_that_a_provider_shares_unasked_is_found(tmp_path, busybox_image):
    options = f"-v {shlex.quote(str(tmp_path / 'shared'))}:/srv/shared"
    report = certify(tmp_path, toml(**_own_sandboxes(busybox_image, tmp_path, options)))
    assert channels(report, "leaks") == {"mount:/srv/shared"}
    assert report.verdict == "refused"
    assert list((tmp_path / "shared").iterdir()) == []


def test_sandboxes_that_were_not_used_are_not_vouched_for(tmp_path):
    report = certify(tmp_path, toml(create="false", exec="false", destroy="false"), machine="local")
    assert (check(report, "isolation").status, report.verdict) == ("unknown", "inconclusive")
