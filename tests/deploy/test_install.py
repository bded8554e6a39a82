import os

import pytest

from deploy.stack import Unavailable, install


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Makes stand-in programs on an otherwise empty PATH. Each notes its arguments."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def make(*names):
        for name in names:
            (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > "{tmp_path / name}.called"\n')
            (tmp_path / name).chmod(0o755)

    return make


def test_without_the_right_to_install_one_command_is_named(programs, monkeypatch, tmp_path):
    programs("apt-get", "sh", "java", "mvn")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Unavailable, match=r"Run: sudo sh .*apt-install.sh'? redis-server prometheus$"):
        install.install_programs()
    assert not list(tmp_path.glob("*.called"))


@pytest.mark.parametrize(("user", "runner"), [(0, "sh"), (1000, "sudo")])
def test_only_what_is_missing_is_installed(programs, monkeypatch, tmp_path, user, runner):
    programs("apt-get", "sh", "sudo", "java", "redis-server", "prometheus")
    monkeypatch.setattr(os, "geteuid", lambda: user)
    with pytest.raises(Unavailable, match="mvn"):
        install.install_programs()
    assert (tmp_path / f"{runner}.called").read_text().endswith("apt-install.sh maven\n")
