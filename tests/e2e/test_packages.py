"""scripts/packages.sh with the real apt, which only simulates, on made-up systems that offer different Boosts."""

import subprocess

import pytest
from harness import ROOT, environment

INSTALL_BOOST = """
    source scripts/packages.sh
    for package in "${BUILD_PACKAGES[@]}"; do [[ $package == *boost* ]] && boost+=("$package"); done
    install_packages "${boost[@]}"
"""
OLD_DEFAULT = {"libboost-dev": "1.74.0.3"}
DEBIAN_12 = OLD_DEFAULT | {"libboost1.81-dev": "1.81.0-5", "libboost-url1.81-dev": "1.81.0-5"}
DEBIAN_13 = {"libboost-dev": "1.83.0.2", "libboost-url-dev": "1.83.0.2"}


def stanzas(packages, more):
    return "".join(
        f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: none\n{more}\n\n"
        for name, version in packages.items()
    )


def install_boost(root, offered, installed, conflicts=""):
    for folder in ("etc/apt", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "dpkg", "archive", "bin"):
        (root / folder).mkdir(parents=True)
    (root / "archive/Packages").write_text(stanzas(offered, f"Filename: none.deb\nSize: 1\nConflicts: {conflicts}"))
    (root / "dpkg/status").write_text(stanzas(installed, "Status: install ok installed"))
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{root}/archive ./\n")
    (root / "apt.conf").write_text(f'Dir "{root}"; Dir::State::status "{root}/dpkg/status"; APT::Get::Simulate "true";')
    (root / "bin/sudo").write_text('#!/bin/sh\nexec "$@"\n')
    (root / "bin/sudo").chmod(0o755)
    env = environment({"APT_CONFIG": str(root / "apt.conf"), "DPKG_ADMINDIR": str(root / "dpkg")})
    env["PATH"] = f"{root / 'bin'}:{env['PATH']}"
    return subprocess.run(["bash", "-euc", INSTALL_BOOST], cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("offered", "installed", "chosen"),
    [
        (DEBIAN_12, {}, {"libboost1.81-dev", "libboost-url1.81-dev"}),
        (DEBIAN_12, OLD_DEFAULT, {"libboost1.81-dev", "libboost-url1.81-dev"}),
        (DEBIAN_13, {}, {"libboost-dev", "libboost-url-dev"}),
        (DEBIAN_13, OLD_DEFAULT, {"libboost-dev", "libboost-url-dev"}),
    ],
)
def test_a_new_enough_boost_is_chosen_from_what_apt_offers(tmp_path, offered, installed, chosen):
    done = install_boost(tmp_path, offered, installed)
    assert done.returncode == 0, done.stderr
    assert {line.split()[1] for line in done.stderr.splitlines() if line.startswith("Inst ")} == chosen


@pytest.mark.parametrize("installed", [DEBIAN_12, DEBIAN_13])
def test_apt_is_not_run_when_one_is_there(tmp_path, installed):
    done = install_boost(tmp_path, {}, installed)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_package_of_the_users_is_removed(tmp_path):
    done = install_boost(tmp_path, DEBIAN_12, OLD_DEFAULT, conflicts="libboost-dev")
    assert done.returncode == 1 and "Remv" not in done.stderr
    assert "sudo apt-get satisfy 'libboost-dev (>= 1.81) | libboost1.81-dev'" in done.stderr
