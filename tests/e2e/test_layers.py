"""What the sources may include."""

import re
from collections import defaultdict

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
    "sampling": {"base", "text", "accel", "models", "batch"},
    "runtime": {"base", "hub", "audio", "text", "execution", "accel", "models", "batch", "sampling"},
    "tasks": {"base", "audio", "text", "batch", "sampling", "runtime"},
    "diagnostics": {"audio", "accel", "models", "runtime", "tasks"},
    "server": {"base", "audio", "text", "runtime", "tasks"},
    "cli": {"base", "hub", "audio", "text", "execution", "runtime", "tasks", "diagnostics", "server"},
}

# Rooms behind a seam, and the only places outside each that may include it.
PRIVATE = {
    "accel/cpu/": ("accel/",),
    "accel/board/": ("accel/backend.cpp",),
    "models/families/": ("models/blueprint.cpp",),
    "server/openai/": ("server/routes.cpp", "server/ops/routes.cpp", "server/realtime/", "server/responses/"),
    "server/responses/": ("server/routes.cpp",),
    "server/anthropic/": ("server/routes.cpp",),
    "server/realtime/": ("server/routes.cpp",),
    "server/wyoming/": ("server/server.cpp",),
}


def sources(*folders):
    """The text of each, by its path from the root."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp")]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def forbidden_includes(name, text):
    name = name.removeprefix("src/")
    layer = name.split("/")[0]
    # Angle brackets reach the project's headers too, and ".." reaches any folder.
    folders = "|".join([*MAY_INCLUDE, r"\.\."])
    headers = re.findall(rf'^\s*#\s*include\s*["<]((?:{folders})/[^">]*)', text, re.MULTILINE)
    return [
        f"{name} includes {header}"
        for header in headers
        if header.split("/")[0] not in MAY_INCLUDE[layer] | {layer}
        or any(header.startswith(room) and not name.startswith((room, *users)) for room, users in PRIVATE.items())
    ]


@pytest.mark.parametrize("layer", sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir()))
def test_a_folder_includes_only_those_listed_for_it(layer):
    assert layer in MAY_INCLUDE
    assert [fault for name, text in sources(f"src/{layer}").items() for fault in forbidden_includes(name, text)] == []


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("src/batch/engine.cpp", '#include "models/decoder.h"'),
        ("src/batch/engine.cpp", "# include <audio/samples.h>"),
        ("src/batch/engine.cpp", '#include "../models/decoder.h"'),
        ("src/runtime/service.cpp", '#include "accel/board/sizes.h"'),
        ("src/server/http/access.cpp", '#include "server/openai/dialect.h"'),
    ],
)
def test_an_include_across_a_seam_is_found(name, line):
    assert len(forbidden_includes(name, line)) == 1


def test_only_accel_names_a_backends_namespace():
    """A public header of accel may pass a private one on, which the check of includes would not see."""
    users = [name for name, text in sources("src").items() if re.search(r"\b(cpu|board)::", text)]
    assert users and [name for name in users if not name.startswith("src/accel/")] == []


def test_no_two_types_share_a_name():
    """Nested types are indented, and are read with their owner's name."""
    definition = re.compile(r"^(?:class|struct|enum class) (\w+)(?: final)?(?: : [^{;]+)? \{", re.MULTILINE)
    homes = defaultdict(list)
    for name, text in sources("src").items():
        for type_name in set(definition.findall(text)):
            homes[type_name].append(name)
    assert "Scheduler" in homes
    assert {type_name: names for type_name, names in homes.items() if len(names) > 1} == {}


def test_fmt_is_included_as_its_newer_versions_need():
    """Debian 12's fmt forgives both mistakes, so the build would not show them."""
    texts = sources("src", "tests", "benches")
    assert [name for name, text in texts.items() if "<fmt/core.h>" in text] == []
    assert [name for name, text in texts.items() if "fmt::join" in text and "<fmt/ranges.h>" not in text] == []
