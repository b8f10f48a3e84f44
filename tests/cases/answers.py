"""The known answers, and the ways in which a report can differ from one. expected.toml explains the keys."""

import re
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
EXIT_STATUS = {"clean": 0, "certified": 0, "contaminated": 1, "refused": 1, "inconclusive": 3}
# A finding names what carries the leak, not all that the source left.
MOST_RESOURCES = 3

# A suite of a subfolder is named with it, as in signs/late-job.
ANSWERS = {
    str(Path(folder, name)): answer
    for folder in ("signs", "harnesses", "tracing", "fitness", ".")
    for name, answer in tomllib.loads((HERE / folder / "expected.toml").read_text()).items()
}


def faults(report, exit_status, answer):
    """One sentence for each way in which the report is wrong."""
    return [
        *_faults_of_verdict(report, exit_status, answer),
        *_faults_of_findings(report, answer),
        *_faults_of_figures(report, answer),
    ]


def _faults_of_verdict(report, exit_status, answer):
    verdicts = answer.get("verdicts", ["contaminated" if answer["findings"] else "clean"])
    if report["verdict"] not in verdicts:
        yield f"The verdict is {report['verdict']}, not {' or '.join(verdicts)}."
    if exit_status != EXIT_STATUS[report["verdict"]]:
        yield f"The exit status is {exit_status}, with the verdict {report['verdict']}."
    failing = {check["name"] for check in report["checks"] if check["status"] == "fail"}
    for name in sorted(set(answer.get("failing_checks", ())) - failing):
        yield f"The check {name} did not fail."
    for check in report["checks"]:
        tasks = answer.get("failing_tasks", {}).get(check["name"])
        if tasks and (check["status"], sorted(check["tasks"])) != ("fail", sorted(tasks)):
            yield f"The check {check['name']} is {check['status']} for {check['tasks']}."
    proved = sorted((row["task"], row["condition"]) for row in report["conditions"])
    if proved != sorted(answer.get("conditions", {}).items()):
        yield f"The conditions that it blames are {proved}."


def _is_same(finding, dependency):
    return (
        (finding["target"], finding["effect"]) == (dependency["target"], dependency["effect"])
        and finding["timing"] == dependency.get("timing", "after")
        and sorted(finding["sources"]) in map(sorted, dependency["sources"])
    )


def _faults_of_findings(report, answer):
    confirmed = [finding for finding in report["findings"] if finding["status"] == "confirmed"]
    for finding in confirmed:
        is_known = any(_is_same(finding, dependency) for dependency in answer["findings"])
        if not is_known and not answer.get("any_finding"):
            yield f"False accusation: {finding['target']} after {finding['sources']}."
    for dependency in answer["findings"]:
        target = dependency["target"]
        finding = next((finding for finding in confirmed if _is_same(finding, dependency)), None)
        if finding is None:
            if not dependency.get("optional"):
                yield f"Missed: {target} after {dependency['sources'][0]}."
            continue
        carriers = [f"{resource['kind']}:{resource['name']}" for resource in finding["resources"]]
        pattern = dependency.get("resource")
        if len(carriers) > MOST_RESOURCES:
            yield f"The finding for {target} has {len(carriers)} carriers."
        if pattern and not any(re.search(pattern, carrier) for carrier in carriers):
            yield f"The finding for {target} is carried by {carriers}, not by {pattern}."
        if dependency.get("survives_fresh", False) not in ("either", finding["survives_fresh"]):
            yield f"The finding for {target} has survives_fresh = {finding['survives_fresh']}."


def _faults_of_figures(report, answer):
    if "most_executions" in answer and report["executions"] > answer["most_executions"]:
        yield f"It took {report['executions']} executions, over {answer['most_executions']}."
    causes = len(report.get("causes") or ())
    if "most_causes" in answer and not 1 <= causes <= answer["most_causes"]:
        yield f"It names {causes} causes, not 1 to {answer['most_causes']}."
    sensitivity, coarsest = report["sensitivity"], answer.get("coarsest_sensitivity")
    if coarsest and (not sensitivity or sensitivity > coarsest):
        yield f"The sensitivity is {sensitivity}, not {coarsest} or finer."
