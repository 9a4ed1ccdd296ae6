"""What the sources may include."""

import re

import pytest
from harness import ROOT

# Besides itself. docs/architecture.md says what each folder knows nothing of.
MAY_INCLUDE = {
    "base": set(),
    "hub": {"base"},
    "audio": {"base"},
    "text": {"base"},
    "execution": {"base"},
    "accel": {"base", "execution"},
    "models": {"base", "execution", "accel"},
    "batch": {"base", "execution"},
    "sampling": {"base", "accel", "models", "batch"},
    "runtime": {"base", "hub", "audio", "text", "execution", "accel", "models", "batch", "sampling"},
    "tasks": {"base", "audio", "text", "execution", "batch", "sampling", "runtime"},
    "diagnostics": {"base", "hub", "audio", "execution", "accel", "models", "batch", "sampling", "runtime", "tasks"},
    "server": {"base", "audio", "text", "runtime", "tasks"},
    "cli": {"base", "hub", "audio", "text", "execution", "runtime", "tasks", "diagnostics", "server"},
}


def sources(*folders):
    """The text of each, by its path from the root."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp")]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


@pytest.mark.parametrize("layer", sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir()))
def test_a_folder_includes_only_those_listed_for_it(layer):
    # Angle brackets reach the project's headers too, and ".." reaches any folder.
    folders = "|".join([*MAY_INCLUDE, r"\.\."])
    forbidden = [
        f"{name} includes {included}"
        for name, text in sources(f"src/{layer}").items()
        for included in re.findall(rf'^\s*#\s*include\s*["<]({folders})/', text, re.MULTILINE)
        if included not in MAY_INCLUDE[layer] | {layer}
    ]
    assert layer in MAY_INCLUDE and forbidden == []


def test_fmt_is_included_as_its_newer_versions_need():
    """Debian 12's fmt forgives both mistakes, so the build would not show them."""
    texts = sources("src", "tests", "benches")
    assert [name for name, text in texts.items() if "<fmt/core.h>" in text] == []
    assert [name for name, text in texts.items() if "fmt::join" in text and "<fmt/ranges.h>" not in text] == []
