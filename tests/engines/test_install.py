"""Installing CmdStan from a channel that misbehaves, and what runs when it cannot be installed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import formulastan as fs
from formulastan.cli import main
from formulastan.engines import cache, install, stanli
from formulastan.engines.toolchain import find_toolchain
from tests.channel import CMDSTAN, Channel
from tests.helpers import ROOT
from tests.processes import QUIET, fake_cmdstan, fit_line

pytestmark = [
    pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning"),
    pytest.mark.usefixtures("no_stray_processes", "no_toolchain"),
]
PACKAGE, INDEX = "cmdstan-2.39.0-0.tar.bz2", "repodata.json"


@pytest.fixture
def channel(monkeypatch):
    with Channel() as channel:
        monkeypatch.setenv("FORMULASTAN_CHANNEL", channel.url)
        monkeypatch.setattr(install, "PATIENCE", 2)
        yield channel


@pytest.fixture
def no_channel(no_toolchain, monkeypatch):
    monkeypatch.setenv("FORMULASTAN_CHANNEL", (no_toolchain / "no-channel").as_uri())


def assert_installs():
    cmdstan = find_toolchain(QUIET).cmdstan
    assert (cmdstan / "bin" / "stanc").read_bytes() == CMDSTAN["bin/cmdstan/bin/stanc"]
    assert not (cmdstan.parents[1] / "downloads").exists()


@pytest.mark.parametrize("fault", ["503", "cut", "stall", "silence"])
@pytest.mark.parametrize("file", [PACKAGE, INDEX])
def test_a_passing_fault_is_survived(file, fault, channel):
    channel.faults[file] = [fault]
    assert_installs()
    assert channel.downloads[file] == 2


@pytest.mark.parametrize("file", [PACKAGE, INDEX])
def test_a_slow_download_is_not_taken_for_a_stall(file, channel):
    channel.files[INDEX] += b" " * 1_000_000
    channel.faults[file] = ["trickle"]
    assert_installs()
    assert channel.downloads[file] == 1


@pytest.mark.parametrize(
    "fault, cause", [("503", "503"), ("stall", "sent nothing for 2 seconds"), ("cut", "cmdstan")]
)
@pytest.mark.slow
def test_a_lasting_fault_is_named(fault, cause, channel, monkeypatch):
    if fault != "stall":  # rattler's random pauses between tries must not look like one
        monkeypatch.setattr(install, "PATIENCE", 60)
    channel.faults[PACKAGE] = [fault] * 200
    with pytest.raises(fs.EngineError, match=f"could not be installed.*{cause}"):
        find_toolchain(QUIET)
    assert not cache.entries("toolchain")


def test_packages_that_arrive_at_once_with_unbuffered_output(monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with Channel(libraries=150) as channel:
        monkeypatch.setenv("FORMULASTAN_CHANNEL", channel.url)
        assert_installs()


def test_a_failed_install_waits_a_day_or_for_the_command(channel, capsys):
    files, channel.files = channel.files, {}
    with pytest.raises(fs.EngineError, match="could not be installed"):
        fit_line()
    channel.files = files
    with pytest.raises(fs.EngineError, match="(?s)could not be installed.*earlier try"):
        fit_line()
    assert capsys.readouterr().err.count("Installing") == 1
    note = cache.failure_note("toolchain", "cmdstan-2.39")
    text = note.read_text()
    assert find_toolchain(QUIET, is_asked_to_install=True).version == "2.39.0"
    assert not note.exists()
    note.write_text(text)
    cache.clear("toolchain")
    assert not note.exists()
    note.write_text(text)
    os.utime(note, (0, 0))
    assert_installs()


def test_another_channel_is_tried_at_once(no_channel, monkeypatch):
    unfinished = fake_cmdstan(cache.root() / "toolchain/cmdstan-2.39/bin/cmdstan")
    with pytest.raises(fs.EngineError, match="If you are offline"):
        fit_line()
    assert not unfinished.exists()
    with Channel() as channel:
        monkeypatch.setenv("FORMULASTAN_CHANNEL", channel.url)
        assert_installs()


def test_a_mac_without_apples_tools_downloads_nothing(channel, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(fs.EngineError, match="xcode-select --install"):
        find_toolchain(QUIET)
    assert not channel.downloads


def test_the_readmes_command_fits_with_no_channel(no_channel):
    formula, data = "log_radon ~ floor + (floor|county)", ROOT / "examples/data/radon.csv"
    command = [sys.executable, "-m", "formulastan", "fit", formula, data]
    for attempts in (1, 0):
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "Engine:  stanli" in result.stdout
        assert "sd(floor|county)" in result.stdout
        assert result.stderr.count("Installing CmdStan 2.39") == attempts
        assert "stanli in CmdStan's place" in result.stderr


@pytest.mark.parametrize("obstacle", ["forbidden", "unwritable cache"])
def test_stanli_steps_in_only_if_the_engine_was_left_to_us(obstacle, monkeypatch, capsys):
    if obstacle == "forbidden":
        monkeypatch.setenv("FORMULASTAN_NO_INSTALL", "1")
    else:
        cache.root().touch()
    cause = "FORMULASTAN_NO_INSTALL" if obstacle == "forbidden" else "cannot be written"
    with ThreadPoolExecutor(2) as executor:
        assert fit_line(engine=None, executor=executor).engine == "stanli"
    fit = fit_line(engine=None)
    assert fit.engine == "stanli"
    assert fit.kfold(3).elpd < 0
    said = capsys.readouterr().err
    assert said.count(cause) == said.count("stanli in CmdStan's place") == 3
    for options in ({"engine": "cmdstan"}, {"engine": None, "algorithm": "pathfinder"}):
        with pytest.raises(fs.EngineError, match=f"(?s){cause}.*formulastan install"):
            fit_line(**options)
    with monkeypatch.context() as patch:
        patch.setattr(stanli, "is_installed", lambda: False)
        with pytest.raises(fs.EngineError, match=cause):
            fit_line(engine=None)
    monkeypatch.setenv("FORMULASTAN_ENGINE", "cmdstan")
    with pytest.raises(fs.EngineError, match=cause):
        fit_line(engine=None)


def test_a_cmdstan_that_the_user_names_is_never_replaced(no_toolchain, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(no_toolchain / "nowhere"))
    with pytest.raises(fs.EngineError, match="not a built CmdStan"):
        fit_line(engine=None)


def test_the_variable_chooses_the_engine(no_channel, monkeypatch, capsys):
    monkeypatch.setenv("FORMULASTAN_ENGINE", "stanli")
    assert main(["fit", "y ~ x", str(ROOT / "examples/data/line.csv")]) == 0
    printed = capsys.readouterr()
    assert "Engine:  stanli" in printed.out
    assert not printed.err
    assert not cache.root().exists()
    monkeypatch.setenv("FORMULASTAN_ENGINE", "stanly")
    with pytest.raises(fs.OptionError, match="FORMULASTAN_ENGINE='stanly'.*Did you mean 'stanli'"):
        fit_line(engine=None)
    assert fit_line(engine="stanli").engine == "stanli"
