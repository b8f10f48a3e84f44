"""Describe a task that real Harbor runs: what the checks and the card need to know of it."""

from pathlib import Path

from auditor.model.suite import Harbor, Limits, MachineSpec, Network, Phase, Task, Upload
from auditor.suites.harbor.compose import own_network
from auditor.suites.harbor.phases import without_canary
from auditor.suites.harbor.settings import AgentTable, NetworkMode, NotAudited, Settings, StepTable
from auditor.suites.text import read_text

_NETWORKS: dict[NetworkMode, Network] = {"no-network": "none", "allowlist": "allow", "public": "open"}


def describe(
    folder: Path, task_id: str, settings: Settings, harbor: Harbor, why: str
) -> tuple[Task, MachineSpec]:
    steps = settings.steps or [StepTable(name=".")]
    homes = [folder / "steps" / step.name for step in settings.steps] or [folder]
    for step, home in zip(steps, homes, strict=True):
        _refuse_incomplete(folder, home, settings, step)
    is_solved = all(
        any((place / "solution/solve.sh").is_file() for place in (home, folder)) for home in homes
    )
    agent_times = [step.agent.timeout_sec or settings.agent.timeout_sec for step in steps]
    asked, dockerfile = settings.environment, folder / "environment/Dockerfile"
    network = _widest([_agent_network(folder, settings, step) for step in steps])
    test_network = _widest([_test_network(folder, settings, step) for step in steps])
    task = Task(
        id=task_id,
        prompt="\n\n".join(without_canary(read_text(home / "instruction.md")) for home in homes),
        solution=Phase(
            script="solve.sh" if is_solved else "",
            timeout=sum(filter(None, agent_times)) if all(agent_times) else None,
            env=settings.solution.env,
            user=settings.agent.user,
        ),
        test=Phase(
            script="test.sh",
            timeout=sum(_test_seconds(settings, step) for step in steps) or None,
            env=settings.verifier.env,
        ),
        graded_by="reward_file",
        env=asked.env,
        test_network=None if test_network == network else test_network,
        harbor_folder=Upload(folder=str(folder), ignore_names=("__pycache__",)),
        steps=tuple(step.name for step in settings.steps),
        why_harbor=why,
    )
    phases = [settings.agent, *(step.agent for step in steps)]
    hosts = {*(asked.allowed_hosts or ()), *(host for phase in phases for host in phase.allowed_hosts or ())}
    machine = MachineSpec(
        image=asked.docker_image,
        dockerfile=str(dockerfile) if dockerfile.exists() and not asked.docker_image else None,
        workdir=None,
        limits=Limits(cpus=asked.cpus or None, memory=asked.memory_bytes),
        network=network,
        allowed_hosts=tuple(sorted(hosts)) if network == "allow" else (),
        harbor=harbor,
    )
    return task, machine


def _refuse_incomplete(folder: Path, home: Path, settings: Settings, step: StepTable) -> None:
    """Harbor leaves such a task out of a dataset."""
    if not (settings.environment.docker_image or (folder / "environment").is_dir()):
        raise NotAudited("It has neither an environment folder nor a docker_image.")
    if not (home / "instruction.md").is_file():
        raise NotAudited(f"It has no {(home / 'instruction.md').relative_to(folder)}.")
    verifiers = [verifier for verifier in (settings.verifier, step.verifier) if verifier.is_separate]
    scripts = ("test.sh", *(("Dockerfile", "docker-compose.yaml") if verifiers else ()))
    has_tests = any((place / "tests" / name).is_file() for place in (home, folder) for name in scripts)
    if not (
        has_tests or any(verifier.environment and verifier.environment.docker_image for verifier in verifiers)
    ):
        raise NotAudited(f"It has no {(home / 'tests/test.sh').relative_to(folder)}.")


def _test_seconds(settings: Settings, step: StepTable) -> float:
    is_own = "timeout_sec" in step.verifier.model_fields_set
    return (step if is_own else settings).verifier.timeout_sec or 0


def _widest(networks: list[Network]) -> Network:
    return max(networks, key=list(_NETWORKS.values()).index)


def _policy(baseline: NetworkMode, *phases: AgentTable) -> Network:
    return _NETWORKS[next((phase.network_mode for phase in phases if phase.network_mode), baseline)]


def _agent_network(folder: Path, settings: Settings, step: StepTable) -> Network:
    own = own_network(folder / "environment/docker-compose.yaml")
    return own or _policy(settings.environment.mode, step.agent, settings.agent)


def _test_network(folder: Path, settings: Settings, step: StepTable) -> Network:
    baseline, home = settings.environment, folder / "environment"
    if step.verifier.is_separate or (settings.verifier.is_separate and not step.verifier.environment_mode):
        baseline = step.verifier.environment or settings.verifier.environment or baseline
        for tests in (folder / "steps" / step.name / "tests", folder / "tests"):
            if (tests / "Dockerfile").exists() or (tests / "docker-compose.yaml").exists():
                home = tests
                break
    return own_network(home / "docker-compose.yaml") or _policy(
        baseline.mode, step.verifier, settings.verifier
    )
