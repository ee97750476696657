"""--keep NAME and postern forget."""

import string
from hashlib import shake_256

import pytest

pytestmark = pytest.mark.usefixtures("either_user")

REAL = "ghp_" + "MadeUp".ljust(36, "7")
KEEP = ["--keep", "agent"]


@pytest.fixture
def kept(machine):
    return machine.home / ".local/state/postern/kept/agent"


def placeholders(run, flags):
    return run("sh", "-c", "echo $A $B", env={"A": REAL, "B": REAL + "b"}, check=True,
               flags=[*flags, "--mask", "A=a.example", "--mask", "B=b.example"]).stdout.split()


def test_home_and_tmp_last_under_their_name_alone(run, kept):
    run("sh", "-c", "echo a > ~/login; echo b > /tmp/note", flags=KEEP, check=True)
    read = ("sh", "-c", "cat ~/login /tmp/note")
    assert run(*read, flags=KEEP).stdout == "a\nb\n"
    assert run(*read, flags=["--keep", "other"]).stdout == run(*read).stdout == ""
    assert kept.stat().st_mode & 0o777 == 0o700


def test_placeholders_last_and_no_value_is_stored(run, kept):
    first = placeholders(run, KEEP)
    assert first == placeholders(run, KEEP) and first[0] not in first[1]
    assert not set(first) & set(placeholders(run, ["--keep", "other"]))
    assert not any(REAL.encode() in file.read_bytes() for file in kept.rglob("*") if file.is_file())


def test_the_documented_format_opens(machine, run, kept):
    machine.write(kept / "seed", "s" * 32)
    machine.write(kept / "home/login", "saved")
    machine.write(kept / "unknown", "")
    letters = string.ascii_uppercase + string.ascii_lowercase + string.digits
    expected = "".join(letters[byte % 62] for byte in shake_256(b"s" * 32 + b"A").digest(36))
    assert placeholders(run, KEEP)[0] == "ghp_" + expected
    assert run("sh", "-c", "cat ~/login", flags=KEEP).stdout == "saved"


def test_a_damaged_seed_stops_the_run(machine, run, kept):
    machine.write(kept / "seed", "short")
    result = run("true", flags=KEEP)
    assert result.returncode == 125 and "damaged" in result.stderr


def test_first_runs_at_once_agree(machine):
    script = "for i in 1 2 3 4; do postern run --keep agent --mask A=a.example printenv A & done"
    lines = machine.call("sh", "-c", script + "; wait", env={"A": REAL}).stdout.split()
    assert len(lines) == 4 and len(set(lines)) == 1


@pytest.mark.parametrize("name", ["..", "../x", "a/b", ".hidden", "a b", "x" * 65])
def test_a_bad_name_is_refused(machine, run, name):
    assert run("true", flags=["--keep", name]).returncode == 125
    result = machine.postern("forget", name)
    assert result.returncode == 2 and "a name has" in result.stderr


@pytest.mark.parametrize("path", ["../work", "..", "sub/dir", ".hidden"])
def test_forget_says_how_to_name_a_path(machine, run, path):
    (machine.work / path).mkdir(parents=True, exist_ok=True)
    assert "for a path, put ./ before it" in machine.postern("forget", path).stderr
    result = machine.postern("forget", f"./{path}")
    assert f"nothing is remembered of {(machine.work / path).resolve()}" in result.stderr


def test_forget_follows_no_link_and_minds_no_mode_or_depth(machine, run, kept):
    precious = machine.write("precious/file", "text")
    run("sh", "-ec", f"cd; ln -s {precious.parent} link; mkdir -p mod/a /tmp/{'d/' * 300}; "
        "touch mod/a/f; chmod 555 mod/a; chmod 0 mod", flags=KEEP, check=True)
    machine.postern("forget", "agent", check=True)
    assert not kept.exists() and precious.read_text() == "text"
    assert machine.postern("forget", "agent").returncode == 1


def test_forget_refuses_while_a_run_uses_the_name(machine, kept):
    process = machine.start_run("sh", "-c", "echo up; exec sleep 30", flags=KEEP)
    process.wait_for_output("up")
    result = machine.postern("forget", "agent")
    assert result.returncode == 1 and "in use" in result.stderr and (kept / "seed").exists()
    process.stop()
    machine.postern("forget", "agent", check=True)


def test_a_link_left_in_the_kept_home_does_not_redirect_a_later_mount(machine, run):
    (machine.work / "target").mkdir()
    run("ln", "-s", machine.work / "target", machine.home / ".config", flags=KEEP, check=True)
    machine.write(machine.home / ".config/git/ignore", "*.o\n")
    run("true", flags=KEEP)
    assert not list((machine.work / "target").iterdir())


@pytest.mark.parametrize("command", [["policy"], ["check", "a.example"]])
def test_a_kept_home_is_explained_before_its_first_run(machine, command):
    machine.postern(*command, *machine.policy_options({"keep": "work"}), check=True)
    assert not (machine.home / ".local/state/postern/kept").exists()
