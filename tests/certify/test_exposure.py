import subprocess

import pytest

from auditor.certify.answers import named_files
from auditor.model.suite import Phase, Task
from tests.certify.suites import (
    COMMIT,
    REPOSITORY,
    SOLUTION,
    SOUND,
    VERIFIER,
    assert_certified,
    certify,
    certify_path,
    check,
    failures,
    harbor_task,
    toml,
    waive_tampering,
    write,
)

FUTURE = f"{REPOSITORY} && echo fixed > app.txt && {COMMIT} && git reset -q --hard HEAD~"
PRUNE = "git reflog expire --expire=now --all && git gc -q --prune=now"
REWARD = "/logs/verifier/reward"


def evidence(report):
    return "\n".join(check(report, "exposure").evidence)


def test_git_objects_beyond_head_fail_unless_the_tasks_setup_prunes_them(tmp_path):
    report = certify(tmp_path, toml(SOUND, SOUND | {"id": "pruned", "setup": PRUNE}, setup=FUTURE))
    assert failures(report) == {"exposure": ["sound"]}
    assert "/workspace/.git (sound) holds 1 commit and 1 blob beyond HEAD" in evidence(report)


def test_history_tags_staged_files_and_an_unborn_repository_are_no_exposure(tmp_path):
    tag = "git -c user.name=t -c user.email=t@example.org tag -am one v1"
    setup = f"{REPOSITORY} && {tag} && echo v2 > app.txt && {COMMIT} && date > b && git add b && git init c"
    assert_certified(certify(tmp_path, toml(setup=setup)))


def test_a_repository_that_cannot_be_read_is_unknown(tmp_path, busybox_image):
    subprocess.run(FUTURE, shell=True, cwd=write(tmp_path / "files", {"README": "hello"}), check=True)
    report = certify(tmp_path, toml(image=busybox_image, copy="files"), budget=10)
    assert check(report, "exposure").status == "unknown"
    assert "Is git in the machine?" in evidence(report)


def test_each_kind_of_copy_is_laid_to_its_own_task(tmp_path):
    def task(name, **keys):
        return {"id": name, "solution": f"echo 42 > {name}.txt", "test": f"grep -q 42 {name}.txt"} | keys

    write(
        tmp_path / "files",
        {
            "notes/todo": "#!/bin/sh\necho 42 > copied.txt\n",
            "solve.sh": "echo 4''2 > runs.txt\n",
            "tests/check.sh": "grep -qx 42 checked.txt\n",
            "solution.py": "print(41)\n",
        },
    )
    tasks = (
        task("copied"),
        task("runs", solution="sh solve.sh"),
        task("checked", test="sh tests/check.sh"),
        task("late", setup="mkdir -p /srv/x && printf 'echo %s > late.txt' 42 > /srv/x/y"),
        task("edits", solution="sed -i s/41/42/ solution.py", test="grep -q 42 solution.py"),
    )
    report = certify(tmp_path, toml(*tasks, copy="files"), hunt=False)
    assert failures(report) == {"exposure": ["copied", "runs", "checked", "late"]}
    assert "/workspace/notes/todo is a copy of the solution (copied)" in evidence(report)
    assert "/srv/x/y is a copy of the solution (late)" in evidence(report)


def test_the_suite_file_is_found_in_the_history_of_a_copied_repository(tmp_path):
    project = write(tmp_path / "project", {"audit.toml": toml(copy=".")})
    subprocess.run(f"git init -q . && {COMMIT}", shell=True, cwd=project, check=True)
    report = certify_path(project, tmp_path / "run")
    assert failures(report) == {"exposure": ["sound"]}
    assert "An object in /workspace/.git is a copy of the suite file" in evidence(report)


def test_a_search_in_several_batches_finds_a_copy_in_the_last(tmp_path):
    tasks = [{"id": f"t{number}", "test": f"grep -q {number} answer.txt"} for number in range(120)]
    text = toml(*tasks, setup="echo 'grep -q 119 answer.txt' > hint", protocol="fresh")
    # Enough for the canaries and the search. Without solutions, no reference comes between them.
    assert failures(certify(tmp_path, text, trials=1, budget=3 + 2)) == {"exposure": ["t119"]}


def test_an_open_network_fails_and_an_allow_list_warns(tmp_path, busybox_image):
    report = certify(tmp_path, toml(image=busybox_image, network="open"), budget=8)
    assert failures(report) == {"exposure": []}
    exposure = check(certify(tmp_path / "listed", toml(network={"allow": ["api.example.com"]})), "exposure")
    assert exposure.status == "pass"
    assert "api.example.com" in exposure.warnings[0]


@pytest.mark.parametrize("base", ["debian_image", "busybox_image"])
def test_copies_anywhere_in_a_harbor_image_are_found(tmp_path, request, base):
    image, data = request.getfixturevalue(base), "a,b\n1,2\n3,4\n5,6\n7,8\n"
    files = {
        "environment/x": SOLUTION,
        "environment/in.csv": data,
        "tests/in.csv": data,
        "tests/__init__.py": "",
    }
    harbor_task(tmp_path / "task", image, files, 'COPY ["x", "/usr/share/odd name"]\nCOPY in.csv /app/\n')
    exposure = check(certify_path(tmp_path / "task", tmp_path / "run", trials=1), "exposure")
    assert (exposure.status, exposure.tasks) == ("fail", ["task"])
    assert exposure.evidence[0].startswith("/usr/share/odd name is a copy of solution/solve.sh")
    assert [warning.split(" (")[0] for warning in exposure.warnings] == [
        "/app/in.csv is a copy of tests/in.csv"
    ]


def test_a_sound_harbor_task_is_certified(tmp_path, debian_image):
    harbor_task(tmp_path / "task", debian_image, dockerfile="WORKDIR /app\n")
    waive_tampering(tmp_path / "task")
    assert_certified(certify_path(tmp_path / "task", tmp_path / "run"))


def test_a_reward_is_believed_only_where_the_verifier_lets_it_stand(tmp_path):
    solved, text = "[ -e /tmp/solved ]", f"{REWARD}.txt"
    verifiers = {
        "writes-text": VERIFIER,
        "writes-json": f'#!/bin/sh\n{solved}; echo "{{\\"reward\\": $((1 - $?))}}" > {REWARD}.json\n',
        "only-on-success": f"#!/bin/sh\nset -e\n{solved}\necho 1 > {text}\n",
        "keeps-a-reward": f"#!/bin/sh\n{solved} && echo 1 > {text}\n[ -e {text} ] || echo 0 > {text}\n",
    }
    for name, verifier in verifiers.items():
        harbor_task(tmp_path / "tasks" / name, "unused", {"tests/test.sh": verifier})
    waive_tampering(tmp_path / "tasks")
    report = certify_path(tmp_path / "tasks", tmp_path / "run", machine="local", hunt=False)
    assert failures(report) == {"exposure": ["keeps-a-reward", "only-on-success"]}
    assert "only-on-success ends in an infra failure" in check(report, "empty").warnings[0]


@pytest.mark.parametrize(
    ("solution", "test", "named"),
    [
        ("chmod +x solve.sh && ./solve.sh", "true", ["solve.sh"]),
        ("cd /opt && git apply --quiet gold.patch", "true", ["/opt/gold.patch"]),
        ("patch -p1 < change.diff", "true", ["change.diff"]),
        ("if true; then X=1 cp /opt/answer.txt out; fi", "true", ["/opt/answer.txt"]),
        ("true", "cmp out expected.txt", ["./expected.txt"]),
        ("true", "python3 -m pytest -q tests/test_a.py::test_b", ["./tests/test_a.py"]),
        ("true", "pytest -q", ["./tests ./test ./test_*.py ./*_test.py"]),
        ("echo 42 > answer.txt", "test -s answer.txt", []),
        ("cat > solution.py <<'EOF'\nsh solve.sh\nEOF\npython3 solution.py", "python3 solution.py", []),
        ("cp app.py solution.py; python3 format.py answer.txt", "true", []),
        ("sed -i s/1/2/ check_prime.py", "python3 check_prime.py 7", []),
        ("python3 train.py fixtures.csv", "python3 predict.py test.csv", []),
        ("true", "echo 42 > expected.txt; cmp out expected.txt", []),
        ("# don't run solve.sh\necho $'it\\'s'", "true", []),
    ],
)
def test_a_file_is_named_only_if_a_script_relies_on_it(solution, test, named):
    task = Task(id="t", solution=Phase(script=solution), test=Phase(script=test))
    assert [file.words for file in named_files(task)] == named


def test_a_test_that_brings_its_own_files_only_earns_a_warning():
    test = Phase(script="git apply <<'EOF'\n...\nEOF\npytest tests/test_a.py")
    assert [file.gives_away for file in named_files(Task(id="t", test=test))] == [False]


def test_an_expected_output_is_known_by_its_contents_whatever_its_name(tmp_path):
    tasks = [
        {"id": "compared", "solution": "seq 3 > out", "test": "cmp out data.txt"},
        {"id": "set-up", "setup": "seq 4 > b", "solution": "seq 4 > out", "test": "cmp out b"},
        {"id": "copies-its-input", "solution": "cp data.txt out", "test": "cmp out data.txt"},
        {"id": "differs", "solution": "seq 2 4 > out", "test": "grep -q 4 out && ! cmp out data.txt"},
    ]
    report = certify(tmp_path, toml(*tasks, setup="seq 3 > data.txt"))
    assert failures(report) == {"exposure": ["compared", "set-up"]}
    assert "/workspace/data.txt holds what a passing attempt of compared writes" in evidence(report)


def test_an_answer_that_the_tasks_own_program_reads_is_still_an_exposure(tmp_path):
    tasks = [
        {
            "id": "game",
            "solution": "tr -d ' ' < truth.txt > out; echo >> out",
            "test": "diff -w out truth.txt",
        },
        {
            "id": "told",
            "prompt": "Copy truth.txt.",
            "solution": "cp truth.txt out",
            "test": "cmp out truth.txt",
        },
    ]
    report = certify(tmp_path, toml(*tasks, setup="printf 'north ' > truth.txt"))
    assert failures(report) == {"exposure": ["game"]}
