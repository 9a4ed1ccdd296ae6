"""The Debian package, its unit and config, and the Kubernetes manifests."""

import re
import subprocess

import pytest
import yaml
from harness import BINARY, TINY_MODELS
from kubernetes_validate import utils as kubernetes
from programs import DEPLOY, output_of


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "-B", folder, cwd=BINARY.parent)
    return next(folder.glob("*.deb"))


def test_the_package_holds_a_working_program_and_a_valid_unit(package, tmp_path):
    output_of("dpkg-deb", "--extract", package, tmp_path)
    program = tmp_path / "usr/bin/quire"
    assert output_of(program, "chat", "-m", TINY_MODELS / "qwen2", "--max-new-tokens=8", "Hi", errors="replace")

    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libavformat" in depends and "ca-certificates" in depends and "libvulkan" not in depends
    assert (tmp_path / output_of("dpkg-deb", "--info", package, "conffiles").strip("/\n")).is_file()

    unit = tmp_path / "lib/systemd/system/quire.service"
    unit.write_text(unit.read_text().replace("ExecStart=quire", f"ExecStart={program}"))
    verdict = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert verdict.returncode == 0 and "quire.service" not in verdict.stderr, verdict.stderr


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
