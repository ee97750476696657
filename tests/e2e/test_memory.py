"""Init, the proxy and the publisher hold only what they are sent."""

import signal

import pytest
import yaml

from support import fleet
from support.memory import memory_of
from support.policies import API, REAL, SECRET_ENV, secret_policy
from support.shell import Shell
from support.waiting import wait_until
from support.wire import basic

LATER = "later.example"
# Each is looked for by its end, since free() overwrites a block's start.
SECRETS = {name: f"made-up-value-that-is-to-be-found-by-its-end-{name}-0123" for name in (
    "git", "database", "comment", "argument", "project", "npm", "parent")}
LOGIN = basic("me", SECRETS["parent"])


@pytest.fixture(autouse=True)
def searchable(world):
    if world.is_sanitized:
        pytest.skip("the shadow memory is too large to search")


def held_by(member):
    memory = memory_of(member)
    return {name for name, value in (SECRETS | {"lent": REAL, "login": LOGIN}).items()
            if value[-20:].encode() in memory}


def policy_text(*allowed):
    policy = secret_policy(allow=list(allowed), upstream={
        "url": "http://parent.example:3128", "username": "me", "password": SECRETS["parent"],
        "bypass": [LATER]})
    policy["credentials"]["git"] = False
    policy["environment"] = {"remove": ["DATABASE_URL"]}
    policy["credentials"]["secrets"]["UNUSED"] = {
        "hosts": ["unused.example"], "from": {"command": ["echo", SECRETS["argument"]]}}
    policy["projects"] = {"/elsewhere": {"network": {"upstream": {
        "url": f"http://me:{SECRETS['project']}@other.example"}}}}
    return f"# {SECRETS['comment']}\n" + yaml.safe_dump(policy)


@pytest.mark.usefixtures("either_user")
def test_run_gives_each_process_only_its_own_secrets_even_at_a_reload(machine, internet):
    internet.http(LATER)
    machine.call("git", "init", "-q", check=True)
    machine.call("git", "remote", "add", "origin", f"https://me:{SECRETS['git']}@git.example/a",
                 check=True)
    machine.write(machine.home / ".npmrc", f"//npm.example/:_password={SECRETS['npm']}\n")
    own = machine.write(machine.home / ".config/postern/policy.yaml", policy_text(API))
    process = machine.start_run(
        "sh", "-c", f"echo up; until curl -sf http://{LATER}/; do sleep 0.05; done; exec sleep 60",
        flags=["--publish", "3000"], env=SECRET_ENV | {"DATABASE_URL": SECRETS["database"]})
    process.wait_for_output("up")
    own.write_text(policy_text(API, LATER))
    process.wait_for_output("hello")
    supervisor, init, proxy, publisher = process.family()[:4]
    assert held_by(supervisor) >= {"git", "database", "comment", "lent"}
    assert held_by(proxy) == {"lent", "login"}
    assert held_by(publisher) == set()
    assert held_by(init) == set()


def test_init_forgets_the_commands_variables(machine):
    process = machine.start_run("sh", "-c", "echo up; exec sleep 60",
                                env={"DATABASE_URL": SECRETS["database"]})
    process.wait_for_output("up")
    _, init, proxy, command = process.family()
    wait_until(lambda: held_by(init) == set(), "init to wipe its copy")
    assert held_by(command) == {"database"} and held_by(proxy) == set()


def test_a_retry_starts_from_nothing_that_the_first_attempt_read(machine, internet):
    internet.http(LATER)
    machine.env |= SECRET_ENV | {"DATABASE_URL": SECRETS["database"]}
    machine.write(machine.home / ".config/postern/policy.yaml", policy_text(API))
    shell = Shell(machine)
    shell.type(f"postern run --ask -- sh -c 'curl -sf http://{LATER}/ && exec sleep 60'\n")
    shell.expect(r"Choose \[g/u/Q\]: ")
    shell.type("g\n")
    shell.expect("hello")
    # The first attempt's init may still be listed, since the supervisor does not wait for it.
    supervisor = shell.process.family()[1]
    children = (supervisor / "task" / supervisor.name / "children").read_text().split()
    spawner, *_, init, proxy = (supervisor.with_name(pid) for pid in children)
    assert (init / "comm").read_text() == "sandbox-init\n"
    assert [held_by(each) for each in (spawner, init, proxy)] == [set(), set(), {"lent", "login"}]
    shell.type("\x03")
    shell.expect("prompt> ")
    shell.close()


def test_serve_gives_the_proxy_no_variable_file_or_client_token(machine, serve):
    top = fleet.write_policy(machine)
    top.write_text(f"# {SECRETS['comment']}\n{top.read_text()}")
    process = serve(top, fleet.ENV | {"DATABASE_URL": SECRETS["database"]}).process
    process.send_signal(signal.SIGHUP)
    process.wait_for_output("reloaded", "stderr")
    supervisor, proxy = process.family()[0], process.proxy()
    assert held_by(supervisor) == {"database", "comment"} and held_by(proxy) == set()
    memory = memory_of(proxy)
    assert all(value.encode() in memory for value in fleet.VALUES.values())
    assert not any(token.encode() in memory for token in fleet.TOKENS.values())


def test_the_command_line_is_not_inits(machine):
    """Its `cmdline` is open to the command, whatever postern does about the arguments."""
    result = machine.run("cat", "/proc/1/cmdline", flags=["--deny", "made-up.example"], check=True)
    assert result.stdout.rstrip("\0").endswith("postern\0run")
