"""JSON Schemas of the files that users write or parse, generated from the models."""

import json
from typing import Any

from auditor.suites.toml_tables import SettingsFile, SuiteFile
from reports.document import Report

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schema_text(name: str) -> str:
    """`name` is `suite`, `settings` or `report`."""
    schema = {"suite": _suite, "settings": SettingsFile.model_json_schema, "report": _report}[name]()
    return json.dumps({"$schema": _DIALECT} | schema, indent=2)


def _suite() -> dict[str, Any]:
    schema = SuiteFile.model_json_schema()
    # The reader checks this after the model does, to say how to add a task.
    has_tasks = {"required": ["task"], "properties": {"task": {"minItems": 1}}}
    return schema | {"title": "audit.toml", "oneOf": [has_tasks, {"required": ["harness"]}]}


def _report() -> dict[str, Any]:
    return Report.model_json_schema(mode="serialization") | {"title": "report.json"}
