"""The Debian package, its unit, config, manual page and completions, and the Kubernetes manifests."""

import re
import shutil
import subprocess

import pytest
import yaml
from harness import BINARY, TINY_MODELS, run_quire
from kubernetes_validate import utils as kubernetes
from programs import DEPLOY, output_of
from terminal import Terminal


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "-B", folder, cwd=BINARY.parent)
    return next(folder.glob("*.deb"))


def test_the_package_holds_a_working_program_and_a_valid_unit(package, tmp_path):
    output_of("dpkg-deb", "--extract", package, tmp_path)
    program = tmp_path / "usr/bin/quire"
    assert output_of(program, "chat", "-m", TINY_MODELS / "qwen2", "--max-new-tokens=8", "Hi", errors="replace")

    for library, holder in [("marked", "MarkedJS"), ("dompurify", "Apache-2.0")]:
        assert holder in (tmp_path / f"usr/share/doc/quire/copyright.{library}").read_text()

    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libavformat", "libedit", "ca-certificates")) and "libvulkan" not in depends
    assert (tmp_path / output_of("dpkg-deb", "--info", package, "conffiles").strip("/\n")).is_file()

    unit = tmp_path / "lib/systemd/system/quire.service"
    unit.write_text(unit.read_text().replace("ExecStart=quire", f"ExecStart={program}"))
    verdict = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert verdict.returncode == 0 and "quire.service" not in verdict.stderr, verdict.stderr


@pytest.fixture(scope="module")
def installed(package, tmp_path_factory):
    """The package's /usr."""
    root = tmp_path_factory.mktemp("root")
    output_of("dpkg-deb", "--extract", package, root)
    return root / "usr"


def test_the_manual_page_is_valid_and_has_every_flag(installed):
    page = installed / "share/man/man1/quire.1.gz"
    assert output_of("mandoc", "-Tlint", page) == ""
    text = re.sub(".\b", "", output_of("mandoc", "-Tascii", "-Owidth=1000", page))
    for command in ("serve", "voice", "transcribe"):
        section = re.search(rf"(?ms)^quire {command}$.*?^\S", text)[0]
        flags = re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", run_quire(command, "--help").stdout)
        assert len(flags) > 20 and [flag for flag in flags if flag not in section] == []


def completed_by(shell, typed, installed, folder):
    """The words after one press of Tab, with the script where the shell would look for it under /usr."""
    env = {"PATH": f"{installed}/bin:/usr/bin:/bin", "HOME": str(folder), "HF_HUB_CACHE": str(folder / "hub")}
    env["XDG_DATA_DIRS"] = str(installed / "share")
    if shell == "fish":
        (offer,) = output_of("fish", "-c", "complete -C $argv[1]", typed, env=env, cwd=folder).splitlines()
        return [*typed.split(" ")[:-1], offer.partition("\t")[0]]
    command, start = {
        "bash": (["bash", "--norc"], "source /usr/share/bash-completion/bash_completion"),
        "zsh": (["zsh", "-f"], f"fpath+={installed}/share/zsh/vendor-completions; autoload compinit; compinit -uD"),
    }[shell]
    with Terminal(command, env=env, columns=200, cwd=folder) as terminal:
        terminal.type(f"{start}; set -o emacs; PS1=ready$((1 + 1))\r")
        terminal.expect("ready2")
        terminal.type(f"{typed}\t\x01echo got$((1 + 2)) \r")
        return terminal.expect(r"got3 (.*?)\r")[1].decode().split()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shells_complete_commands_flags_values_files_and_models(installed, tmp_path, shell):
    (tmp_path / "talk.mp3").touch()
    repository = tmp_path / "hub/models--owner--tiny"
    shutil.copytree(TINY_MODELS / "qwen2", repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    for typed, word in {
        "quire tr": "transcribe",
        "quire serve --memory-l": "--memory-limit",
        "quire transcribe --format verb": "verbose_json",
        "quire chat --precision=fp1": "--precision=fp16",
        "quire transcribe --live ta": "talk.mp3",
        "quire chat -m own": "owner/tiny",
    }.items():
        assert completed_by(shell, typed, installed, tmp_path)[-1].rstrip("=") == word


def test_a_plain_install_has_the_manual_page_and_the_completions(tmp_path):
    output_of("cmake", "--install", BINARY.parent, "--prefix", tmp_path)
    for name in ("man/man1/quire.1.gz", "bash-completion/completions/quire", "zsh/site-functions/_quire"):
        assert (tmp_path / "share" / name).stat().st_size > 0
    assert not (tmp_path / "share/zsh/vendor-completions").exists()


def test_every_setting_in_the_config_works_once_uncommented(start_server, tmp_path):
    config = re.sub(r"(?m)^#(?=\w)", "", (DEPLOY / "quire.toml").read_text())
    tiny = iter(("qwen2", "whisper-80"))
    config = re.sub(r"(?m)^source = .*", lambda _: f'source = "{TINY_MODELS / next(tiny)}"', config)
    (tmp_path / "quire.toml").write_text(config)
    server = start_server("--config", tmp_path / "quire.toml")
    assert {"chat", "gpt-4o-mini"} < {model.id for model in server.client.models.list()}
    assert server.metric("memory_limit_bytes") == 2 * 2**30


def test_the_manifests_fit_the_kubernetes_schemas():
    unchecked = set()
    for path in (DEPLOY / "kubernetes").glob("*.yaml"):
        for resource in yaml.safe_load_all(path.read_text()):
            try:
                kubernetes.validate(resource, kubernetes.latest_version(), strict=True)
            except kubernetes.SchemaNotFoundError:
                unchecked.add(resource["kind"])
    assert unchecked == {"ScaledObject", "InferencePool"}


def test_the_endpoint_picker_is_given_gauges_with_one_series_each(start_server):
    names = re.findall(r"Spec: (\w+)", (DEPLOY / "kubernetes" / "inference-pool.yaml").read_text())
    assert len(names) == 3 and set(names) < set(start_server("-m", TINY_MODELS / "qwen2").metrics())
