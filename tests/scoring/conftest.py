import json

import pytest

from tests.scoring.reading import score_results


@pytest.fixture
def scored(tmp_path):
    def run(content, name=None, **options):
        is_json = isinstance(content, dict | list)
        path = tmp_path / (name or ("results.json" if is_json else "results.csv"))
        content = json.dumps(content) if is_json else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return score_results(path, **options)

    return run
