"""How Harbor's folders are read. tests/harbor holds the rewards against Harbor's own."""

import json

import pytest

from auditor import Options
from auditor.commands.order import describe_order
from auditor.model.suite import Limits
from auditor.suites.environment import fill
from auditor.suites.loading import load_suite
from tests.suites.files import refusal, write_files

COMPOSE, DOCKERFILE = "environment/docker-compose.yaml", "environment/Dockerfile"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "tasks"


@pytest.fixture
def add(root):
    """Write a task. A file given as None is left out."""

    def write(name, settings="", files=None):
        usual = {
            "instruction.md": "Do it.",
            "solution/solve.sh": "",
            "tests/test.sh": "",
            DOCKERFILE: "FROM a",
        }
        files = usual | {"task.toml": settings} | (files or {})
        return write_files(root / name, {path: text for path, text in files.items() if text is not None})

    return write


@pytest.mark.parametrize(
    "settings",
    [
        'version = "1.0"\n[environment]\ncpus = 1\nmemory = "2G"\nstorage = "10G"\nallow_internet = false',
        'schema_version = "1.4"\n[environment]\ncpus = 1.0\nmemory_mb = 2048\nnetwork_mode = "no-network"',
        'odd = 1\n[environment]\ncpus = 1\nmemory = "2048M"\nmemory_mb = 2048\nnetwork_mode = "allowlist"',
        "[environment]\ncpus = 1\nmemory = 9\nmemory_mb = 2048\n"
        'allow_internet = true\nnetwork_mode = "no-network"',
    ],
)
def test_old_and_new_spellings_read_the_same(add, settings):
    (machine,) = load_suite(add("a", settings)).machines
    assert (machine.limits, machine.network) == (Limits(cpus=1, memory=2 << 30), "none")


def test_harbors_defaults(add):
    suite = load_suite(add("a") / "task.toml")
    (machine,), (task,) = suite.machines, suite.tasks
    assert (machine.limits, machine.network, machine.workdir) == (Limits(), "open", None)
    assert (task.id, task.solution.timeout, task.test.timeout) == ("a", None, 600)


def test_a_tasks_settings(add):
    settings = """
        task.name = "org/a"
        agent = { timeout_sec = 90, user = "agent" }
        verifier = { timeout_sec = 30, user = 0 }
        [environment]
        docker_image = "prebuilt"
        workdir = "/app"
        network_mode = "allowlist"
        allowed_hosts = ["PyPI.org.", "*.example.com"]
    """
    instruction = "<!-- canary 1 -->\n# CANARY 2\n\n# Title\n# canary stays\n"
    suite = load_suite(add("a", settings, {"instruction.md": instruction}))
    (machine,), (task,) = suite.machines, suite.tasks
    assert (machine.image, machine.dockerfile) == ("prebuilt", None)
    assert machine.allowed_hosts == ("*.example.com", "pypi.org")
    assert (task.id, task.workdir, task.prompt) == ("org/a", "/app", "# Title\n# canary stays\n")
    assert [(it.timeout, it.user) for it in (task.solution, task.test)] == [(90, "agent"), (30, "0")]


def test_only_a_whole_template_is_filled(add, monkeypatch):
    monkeypatch.setenv("TASK_KEY", "")
    settings = '[environment.env]\nA = "${TASK_KEY:-x}"\nB = "a ${TASK_KEY}"\nC = "${TASK_UNSET:-{}}"'
    assert fill(load_suite(add("a", settings)).machines[0].env) == {"A": "", "B": "a ${TASK_KEY}", "C": "{}"}


def test_a_compose_file_that_only_adjusts_main(add):
    compose = (
        "services:\n  main:\n    {build: ., network_mode: none, environment: [A=1=2, B=1], mem_limit: 1g}"
    )
    (machine,) = load_suite(add("a", "environment.env.B = '2'", {COMPOSE: compose})).machines
    assert (machine.network, machine.env, machine.limits.memory) == ("none", {"A": "1=2", "B": "2"}, 1 << 30)


@pytest.mark.parametrize(
    ("settings", "files", "reason"),
    [
        ('[[steps]]\nname = "one"', {}, "multi-step"),
        ('verifier.environment_mode = "separate"', {}, "separate environment"),
        ("[verifier.environment]", {}, "separate environment"),
        ('[[verifier.collect]]\ncommand = "ls"', {}, "verifier.collect"),
        ('verifier.network_mode = "no-network"', {}, "verifier has another network policy"),
        ("environment.gpus = 1", {}, "GPU"),
        ('[[environment.mcp_servers]]\nname = "a"', {}, "MCP servers"),
        ("", {COMPOSE: "services: {main: {}, db: {}}"}, "several compose services: main, db"),
        ("", {COMPOSE: "services: {main: {privileged: true, volumes: [a]}}"}, "sets privileged, volumes"),
        ("", {COMPOSE: "services: {main: {environment: [A=x$B]}}"}, "sets environment"),
        ('environment.env.A = "a ${B}"', {COMPOSE: "services: {}"}, "Compose would fill the $ in its A"),
        ("", {DOCKERFILE: 'FROM a\nENTRYPOINT ["/sbin/init"]'}, "must be PID 1"),
        (
            "",
            {DOCKERFILE: "FROM a\nENTRYPOINT /go.sh", "environment/go.sh": "exec /lib/systemd/systemd"},
            "PID 1",
        ),
    ],
)
def test_what_our_runner_cannot_run_faithfully_is_left_to_harbor(add, root, settings, files, reason):
    add("odd", settings, {"steps/one/instruction.md": "Do it."} | files)
    add("plain")
    suite = load_suite(root)
    assert [bool(suite.machines[it.machine].harbor) for it in suite.tasks] == [True, False]
    assert reason in suite.tasks[0].why_harbor


def test_the_compose_file_of_a_migrated_task_needs_no_harbor(add):
    compose = """
        services:
          main:
            build: {context: "${CONTEXT_DIR}"}
            image: ${MAIN_IMAGE_NAME}
            command: [sh, -c, sleep infinity]
            environment: ["TEST_DIR=${TEST_DIR}"]
            deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
    """
    (machine,) = load_suite(add("a", "environment.cpus = 2", {COMPOSE: compose})).machines
    assert (machine.harbor, machine.limits.cpus, machine.env) == (None, 2, {"TEST_DIR": "${TEST_DIR:-}"})


@pytest.mark.parametrize(
    ("settings", "networks"),
    [
        ('agent.network_mode = "no-network"', ("none", "open")),
        ("environment.allow_internet = false\n[verifier.environment]", ("none", "open")),
        ('environment.allow_internet = false\nverifier.environment_mode = "separate"', ("none", None)),
    ],
)
def test_the_verifiers_network_is_told_from_the_agents(add, settings, networks):
    suite = load_suite(add("a", settings))
    assert (suite.machines[0].network, suite.tasks[0].test_network) == networks


@pytest.mark.parametrize(
    ("settings", "files", "reason"),
    [
        ('environment.os = "windows"', {}, "runs on windows"),
        ('[[steps]]\nname = "one"', {}, "no steps/one/instruction.md"),
        ("", {DOCKERFILE: None}, "neither environment/Dockerfile nor a docker_image"),
        ("", {"tests/test.sh": None}, "no tests/test.sh"),
        ("", {"task.toml": None}, "no task.toml"),
        ("", {"tests/.harborignore": "*.sh"}, "leaves out tests/test.sh"),
    ],
)
def test_what_cannot_be_run_is_named(add, root, settings, files, reason):
    add("odd", settings, files)
    add("plain")
    suite = load_suite(root)
    assert [task.id for task in suite.tasks] == ["plain"]
    assert reason in suite.not_audited["odd"]
    assert reason in refusal(root, tasks=["odd"])


def test_a_folder_with_nothing_to_audit_is_refused_with_the_reasons(add, root):
    add("a", 'environment.os = "windows"')
    assert refusal(root).endswith("\n  a: It runs on windows.")


@pytest.mark.parametrize(
    ("settings", "files", "message"),
    [
        ("[environment", {}, "task.toml is not valid TOML"),
        ('[agent]\ntimeout_sec = "long"', {}, "task.toml, line 2, [agent]: `timeout_sec`"),
        ('[environment]\nmemory = "1G"\nmemory_mb = 512', {}, "a memory and a memory_mb that disagree"),
        ('environment.allowed_hosts = ["a.org"]', {}, 'needs network_mode = "allowlist"'),
        ('environment.allowed_hosts = ["a.org/x"]', {}, "'a.org/x' is not a host"),
        ("", {COMPOSE: "services:\n  main: ["}, "docker-compose.yaml, line 2: this is not valid YAML"),
        ("", {COMPOSE: "- main"}, "has no table of `services`"),
    ],
)
def test_mistakes(add, settings, files, message):
    assert message in refusal(add("a", settings, files))


def test_two_tasks_of_one_name(add, root):
    add("a", 'task.name = "org/x"')
    add("b", 'task.name = "org/x"')
    assert "duplicate id 'org/x' (the folder a and the folder b)" in refusal(root)


def test_tasks_share_a_machine_only_where_their_environments_agree(add, root):
    add("a")
    add("b", "agent.timeout_sec = 5\nenvironment.build_timeout_sec = 5")
    add("context", files={"environment/data": ""})
    add("dockerfile", files={DOCKERFILE: "FROM b"})
    add("limit", "environment.cpus = 2")
    suite = load_suite(root)
    assert [task.machine for task in suite.tasks] == [0, 0, 1, 2, 3]
    assert (
        "own earlier trial: context, dockerfile and limit. --image puts all"
        in describe_order(suite, Options())[0][0]
    )
    chosen = load_suite(root, tasks=["limit"])
    assert (chosen.tasks[0].machine, chosen.machines) == (0, suite.machines[3:])


def test_an_image_puts_all_on_one_machine_and_says_what_changed(add, root):
    stages = "FROM a\nWORKDIR /build\nFROM b\nWORKDIR /srv\nworkdir job"
    add("a", "[environment]\nmemory_mb = 512\nenv.A = '1'", {DOCKERFILE: stages})
    add("b", "[environment]\nmemory_mb = 1024\nallow_internet = false", {DOCKERFILE: None})
    suite = load_suite(root, image="one")
    (machine,) = suite.machines
    assert (machine.image, machine.limits.memory, machine.network) == ("one", 1 << 30, "none")
    assert [(task.workdir, task.env) for task in suite.tasks] == [("/srv/job", {"A": "1"}), (None, {})]
    for note, subject in zip(
        suite.notes, ("its own image", "memory limits", "network policies"), strict=True
    ):
        assert subject in note


def test_a_leak_between_tasks_is_found_on_one_image(audit, add, root, tmp_path, debian_image):
    def verifier(condition):
        return f"#!/bin/bash\n({condition} && echo 1 || echo 0) > /logs/verifier/reward.txt"

    offline = "[environment]\nallow_internet = false\nworkdir = '/app'\n"
    leaks = {"solution/solve.sh": "touch /etc/mark", "tests/test.sh": verifier("[ -e /etc/mark ]")}
    suffers = {
        DOCKERFILE: None,
        "environment/seed": "",
        "tests/test.sh": verifier("[ -e seed -a ! -e /etc/mark ]"),
    }
    add("leaks", offline, leaks)
    add("suffers", offline + "docker_image = 'absent'", suffers)
    add("unsupported", "environment.gpus = 1")
    done = audit("order", root, "--image", debian_image, "--out", "run")
    report = json.loads((tmp_path / "run/report.json").read_text())
    (finding,) = report["findings"]
    assert (finding["sources"], finding["target"]) == (["leaks"], "suffers")
    assert [it["name"] for it in finding["resources"]] == ["/etc/mark"]
    assert done.status == 1 and "unsupported" in done.stdout


@pytest.mark.parametrize(
    ("settings", "key", "meant"),
    [
        ("[environment]\nmemory_md = 512", "environment.memory_md", "memory_mb"),
        ("[environment]\nCPUS = 1", "environment.CPUS", "cpus"),
        ("[verifier]\ntimeout = 5", "verifier.timeout", "timeout_sec"),
        ("[enviroment]\ncpus = 1", "enviroment", "environment"),
    ],
)
def test_a_misspelt_key_is_named(add, settings, key, meant):
    note = load_suite(add("a", settings)).notes[0]
    assert note == f"Harbor ignores `{key}` in the task.toml of a, and so do we. Did you mean `{meant}`?"


def test_notes_name_only_the_tasks_that_were_selected(add, root):
    for name in ("one", "other"):
        add(name, "[verifier]\ntimeout = 5", {"solution/solve.sh": None})
    unsolved, misspelt = load_suite(root, tasks=["on?"]).notes
    assert unsolved.endswith("does nothing in one.") and "task.toml of one, and so" in misspelt


def test_harbors_other_keys_are_no_misspellings(add):
    settings = """
    version = "1.0"
    source = "x"
    artifacts = []
    task = { name = "a/b", version = "1", description = "", authors = [], keywords = [] }
    metadata = { nam = 1 }
    environment = { storage = "1G", storage_mb = 1024, gpu_types = [], skills_dir = "/s" }
    """
    assert not [it for it in load_suite(add("a", settings)).notes if "ignores" in it]


def test_nested_folders_are_read_and_those_of_one_name_keep_their_paths(add, root):
    for name in ("2023/a", "2023/b", "2024/b", "c"):
        add(name)
    assert [it.id for it in load_suite(root).tasks] == ["a", "2023/b", "2024/b", "c"]
