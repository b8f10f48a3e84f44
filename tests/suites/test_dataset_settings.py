"""The settings file beside a dataset, and who is to run each task."""

import pytest

from auditor import AuditError, load_suite
from tests.certify.suites import HARBOR_SETTINGS, harbor_task


@pytest.fixture
def load(tmp_path):
    harbor_task(
        tmp_path / "tasks/first", "image", {"task.toml": '[task]\nname = "org/one"\n' + HARBOR_SETTINGS}
    )
    harbor_task(tmp_path / "tasks/second", "image")

    def run(text):
        (tmp_path / "tasks.audit.toml").write_text(text)
        return load_suite(tmp_path / "tasks")

    return run


def test_each_key_reaches_the_suite(load, tmp_path):
    suite = load("""
        dataset = "tasks"
        reward = "accuracy"
        waive = { network = "All." }
        machine = { env = { A = "1" }, allowed_hosts = ["a.org"], mounts = [{ target = "/cache" }] }
        shared = [{ name = "db", reset = "true" }]
        task = [{ id = "first", waive = { git = "One." }, reward = "speed" }]
    """)
    assert [(it.waivers, it.reward_name) for it in suite.tasks] == [
        ({"network": "All.", "git": "One."}, "speed"),
        ({"network": "All."}, "accuracy"),
    ]
    (machine,) = suite.machines
    assert (machine.env, machine.network, machine.allowed_hosts) == ({"A": "1"}, "allow", ("a.org",))
    assert (machine.mounts[0].target, machine.shared[0].name, machine.harbor) == ("/cache", "db", None)
    assert load_suite(tmp_path / "tasks.audit.toml") == suite


def test_an_excluded_task_is_not_even_read(load, tmp_path):
    (tmp_path / "tasks/second/task.toml").write_text("[broken")
    assert load('dataset = "tasks"\n[[task]]\nid = "sec*"\nexclude = "Why."').excluded == {"second": "Why."}


def test_only_harbor_can_share_a_mount_between_images(load, tmp_path):
    harbor_task(tmp_path / "tasks/third", "another")
    suite = load('dataset = "tasks"\nmachine.mounts = [{ target = "/cache" }]')
    assert [(bool(it.harbor), len(it.mounts)) for it in suite.machines] == [(True, 1)] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("waive.network = 'x'", "line 1: `dataset` is missing"),
        ("dataset = 'gone'", "gone does not exist"),
        ("dataset = 'tasks/first'", "is named for"),
        ("dataset = 'tasks'\n[[task]]\nid = 'secnd'", "has no task 'secnd'. Did you mean 'second'"),
        ("dataset = 'tasks'\n[waive]\nnetwrk = 'x'", "Did you mean `network`"),
        ("dataset = 'tasks'\nwaive.network = ''", "needs a reason"),
        (
            "dataset = 'tasks'\n[machine]\nallowed_host = []",
            "line 3, [machine]: unknown key `allowed_host`. Did you mean",
        ),
        ("dataset = 'tasks'\nmachine.cpus = 2", "a Harbor task sets its own `cpus`"),
        ("dataset = 'tasks'\ntask = [{ id = '*', exclude = 'x' }]", "every task is excluded"),
    ],
)
def test_mistakes(load, text, message):
    with pytest.raises(AuditError) as raised:
        load(text)
    assert message in str(raised.value) and "tasks.audit.toml" in str(raised.value)


def test_without_harbor_a_task_that_needs_it_is_left_out_and_the_user_is_told_how_to_get_it(audit, tmp_path):
    harbor_task(tmp_path / "tasks/separate", "image", {"task.toml": "[verifier.environment]"})
    done = audit("rerun", "tasks", env={"PATH": "/nowhere"})
    assert done.status == 2
    assert (
        "separate environment. It needs real Harbor" in done.stderr
        and "uv tool install harbor" in done.stderr
    )


@pytest.mark.parametrize("argument", ["-p", "-k3", "--n-attempts=2", "--upload"])
def test_an_argument_that_would_change_the_plan_is_refused(audit, load, argument):
    assert "out of Harbor's arguments" in audit("order", "tasks", "--harness=harbor", "--", argument).stderr
