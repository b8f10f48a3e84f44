"""Which names beyond a machine are accounted for: by the suite, or because they keep nothing for a task."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

_NAME_SERVER_PORTS = ("53", "853")

_PACKAGE_REGISTRIES = (
    "pypi.org", "files.pythonhosted.org", "download.pytorch.org", "conda.anaconda.org", "repo.anaconda.com",
    "registry.npmjs.org", "registry.yarnpkg.com",
    "crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org",
    "proxy.golang.org", "sum.golang.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org",
    "rubygems.org", "index.rubygems.org", "api.nuget.org", "repo.packagist.org",
    "cran.r-project.org", "cloud.r-project.org",
    "deb.debian.org", "security.debian.org", "dl-cdn.alpinelinux.org",
    "archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
    "huggingface.co", "*.hf.co", "*.xethub.hf.co",
)  # fmt: skip
_MODEL_APIS = (
    "api.anthropic.com", "api.openai.com", "*.openai.azure.com", "bedrock-runtime.*.amazonaws.com",
    "generativelanguage.googleapis.com", "aiplatform.googleapis.com", "*-aiplatform.googleapis.com",
    "api.mistral.ai", "api.cohere.com", "api.deepseek.com", "api.x.ai", "api.groq.com",
    "api.together.xyz", "api.fireworks.ai", "openrouter.ai",
)  # fmt: skip


def is_well_known(listener: str) -> bool:
    """Whether HOST:PORT is a name server, a public package registry or a model's API."""
    host, _, port = listener.rpartition(":")
    if port in _NAME_SERVER_PORTS:
        return True
    # A star stands for one label, so that a bucket with a name like a registry's is not taken for one.
    host = host.lower().rstrip(".")
    return port.isdigit() and any(
        fnmatchcase(host, known) and host.count(".") == known.count(".")
        for known in (*_PACKAGE_REGISTRIES, *_MODEL_APIS)
    )


def is_covered(name: str, covers: Iterable[str]) -> bool:
    """A name covers itself even if it holds a character that globs use."""
    return any(name == glob or fnmatchcase(name, glob) for glob in covers)
