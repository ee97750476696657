"""The threat model against the tests: threat_model.yaml names those behind each statement.

The tests here hold the statements that no other subject has, most of them the stated limits."""

import os
import re
import signal
from pathlib import Path

import pytest
import yaml

from support.policies import API, REAL, SECRET_ENV, secret_policy
from support.waiting import wait_until
from support.wire import response

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/internals/threat-model.md"
HOST = "git.example.com"
ASK = f'curl -sS -H "Authorization: $API_TOKEN" https://{API}/'


def statements():
    """Each row of a table and each sentence, as plain text."""
    text = PAGE.read_text()
    text = re.sub(r"(?m)^#.*\n|^\|.*\n\|-.*\n|^- \*\*.*?\*\*", "\n", text)
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text).replace("`", "")
    rows = re.findall(r"(?m)^\| (.*)", text)
    prose = " ".join(re.sub(r"(?m)^\|.*", "", text).split())
    return rows + re.split(r"(?<=\.) ", prose)


def is_defined(name):
    """`trust.x` is test_x in test_trust.py, and `launcher/jail.x` a unit test."""
    file, function = name.split(".")
    if "/" in file:
        return f"cmocka_unit_test({function})" in (ROOT / f"tests/unit/{file}.c").read_text()
    return f"\ndef test_{function}(" in (ROOT / f"tests/e2e/test_{file}.py").read_text()


def test_each_statement_has_a_test():
    index = yaml.safe_load(Path(__file__).with_name("threat_model.yaml").read_text())
    found = statements()
    assert len(found) > 60
    assert [text for text in found if not text.startswith(tuple(index))] == []
    assert [key for key in index if sum(text.startswith(key) for text in found) != 1] == []
    assert [key for key, names in index.items() if not names] == []
    assert [name for names in index.values() for name in names.split()
            if not is_defined(name)] == []


def test_no_variable_is_read_that_the_tables_lack():
    sources = [path for path in ROOT.glob("launcher/**/*.c")
               if path.parent.name not in ("edit", "serve")]
    read = {name for path in sources for name in re.findall(r'getenv\("(\w+)', path.read_text())}
    assert "PATH" in read
    assert read - set(re.findall(r"`(\w+)`", PAGE.read_text())) == set()


@pytest.fixture
def lend(run):
    return lambda script, **options: run("sh", "-ec", script, policy=secret_policy(),
                                         env=SECRET_ENV, check=True, **options)


@pytest.fixture
def outside(machine):
    return lambda script: machine.call("sh", "-ec", script, check=True)


def test_the_memory_of_a_value_is_locked(machine, world):
    if world.is_sanitized:
        pytest.skip("the sanitizers turn mlock into nothing")
    process = machine.start_run("sh", "-c", "echo up; exec sleep 60", policy=secret_policy(),
                                env=SECRET_ENV)
    process.wait_for_output("up")
    supervisor, init, proxy = (
        int(re.search(r"VmLck:\s*(\d+)", (member / "status").read_text())[1])
        for member in process.family()[:3])
    assert supervisor and proxy and not init


def test_the_command_cannot_change_the_next_runs_variables(machine, run):
    machine.write(machine.home / ".profile", "")
    run("sh", "-ec", "echo export GH_HOST=evil.example | tee -a ~/.profile ~/.bashrc .env",
        check=True)
    result = machine.call("sh", "-lc", f"{machine.world.postern} policy; env", check=True)
    assert "Credentials" in result.stdout and "evil.example" not in result.stdout


def test_ghs_hosts_in_the_project_name_no_enterprise(machine):
    for directory in (machine.work, machine.home):
        machine.write(directory / "gh/hosts.yml", "ghe.example.com:\n  user: me\n")
        shown = machine.postern("policy", env={"GH_CONFIG_DIR": directory / "gh"}, check=True)
        assert ("ghe.example.com" in shown.stdout) == (directory == machine.home)


def test_a_gh_of_the_projects_is_not_run(machine, run, forge):
    machine.write(machine.home / ".config/gh/hosts.yml",
                  f"github.com:\n  user: octocat\n  oauth_token: {forge.token}\n")
    machine.write("bin/gh", f"#!/bin/sh\ntouch {machine.home}/ran\n", 0o755)
    run("/usr/bin/gh", "api", "user", env={"PATH": f"{machine.work}/bin:/usr/bin"}, check=True)
    assert forge.tokens_seen() == {forge.token} and not (machine.home / "ran").exists()


def test_the_systems_files_are_read_only(run, either_user):
    result = run("sh", "-c", "for file in passwd hosts resolv.conf ssl/certs/ca-certificates.crt;"
                 "do test -r /etc/$file && ! test -w /etc/$file && echo closed; done")
    assert result.stdout == "closed\n" * 4


# What it does not protect against.

def test_a_new_token_is_not_scrubbed(internet, lend):
    internet.https(API, lambda request: response(
        200, "minted-token" if request.header("Authorization") == REAL else ""))
    assert lend(f"{ASK} -X POST").stdout == "minted-token"


def test_an_added_remote_on_the_same_host_gets_the_credential(internet, run, outside):
    forge = internet.forge(HOST)
    outside(f"git config --global credential.helper '!echo username=me; echo password={forge.token}"
            f" #'; git clone -q {forge.create('acme/app')} .")
    run("git", "remote", "add", "more", forge.create("acme/private"), check=True)
    run("git", "fetch", "more", check=True)
    bounds = {"credentials": {"git": {"repositories": [forge.url("acme/app")]}}}
    assert run("git", "fetch", "more", policy=bounds).returncode == 128


@pytest.mark.parametrize("policy, status", [
    ({"credentials": {"git": False}}, 0),
    ({"filesystem": {"deny": ["~/.netrc"]}}, 128),
    ({"credentials": {"git": {"repositories": [f"https://{HOST}/acme/app"]}}}, 128)])
def test_a_token_in_netrc_opens_the_whole_forge(machine, internet, run, policy, status):
    forge = internet.forge(HOST)
    machine.write(machine.home / ".netrc", f"machine {HOST} login me password {forge.token}\n")
    assert run("git", "ls-remote", forge.create("acme/private"), policy=policy).returncode == status


def test_git_without_a_secret_is_not_bound(internet, run):
    forge = internet.forge(HOST)
    own = forge.create("acme/own").replace("//", f"//me:{forge.token}@")
    bounds = {"repositories": [f"https://{HOST}/acme/app"], "push": False}
    run("sh", "-e", input=f"git clone {forge.create('acme/open', public=True)}; git clone {own}\n"
        "git -C own push origin main:new\n", policy={"credentials": {"git": bounds}}, check=True)
    assert "new" in forge.git("acme/own", "branch")


def test_data_leaves_for_any_site_of_a_host_that_is_open(machine, internet, run):
    origin = internet.https(API)
    machine.write("plans", "the plans")
    send = ("curl", "-f", "-d@plans", "-H", "Host: other.example", f"https://{API}/")
    run(*send, check=True)
    run(*send, flags=["--allow", API], check=True)
    assert run(*send, flags=["--allow", "a.example"]).returncode
    assert [(each.header("Host"), each.body) for each in origin.requests] == [
        ("other.example", b"the plans")] * 2


def test_a_secrets_host_under_another_name_is_not_scrubbed(internet, proxy):
    internet.https([API, "alias.example.com"], lambda _: response(200, REAL))
    assert REAL not in proxy.curl(f"https://{API}/", check=True).stdout
    assert proxy.curl("-H", f"Host: {API}", "https://alias.example.com/").stdout == REAL


def send_in_a_frame(request):
    request.connection.send(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n" +
        bytes([0x81, len(REAL)]) + REAL.encode())


def test_a_host_that_helps_reveals_the_token(internet, proxy):
    parts = {"/reversed": (200, REAL[::-1]), "/first": (206, REAL[:20]), "/rest": (206, REAL[20:])}
    internet.https(API, lambda request: response(*parts[request.target])
                   if request.target in parts else send_in_a_frame(request))
    texts = [proxy.https(API).request("GET", path).text for path in parts]
    assert texts[0][::-1] == texts[1] + texts[2] == REAL
    client = proxy.https(API)
    assert client.request(headers={"Upgrade": "websocket", "Connection": "Upgrade"}).status == 101
    assert client.read(2 + len(REAL))[2:] == REAL.encode()


def test_secrets_that_it_was_not_told_of_are_readable(machine, run, outside):
    outside("""git init -q; echo made-up-in-history > old; git add old; echo A=made-up-in-env > .env
        git -c user.name=me -c user.email=me@example.com commit -qm one; rm old
        git init -q ../other; cd ../other
        git remote add origin https://me:made-up-in-other@a.example""")
    look = ("sh", "-c", "echo $A $B; cat .env ../other/.git/config; git show HEAD:old")
    env = {"A": "made-up-in-a-variable", "B": "made-up-in-another"}
    assert run(*look, env=env, flags=["--ro", "../other"]).stdout.count("made-up-in") == 5
    result = run(*look, env=env, flags=["--hide", ".env", "--mask", f"A={API}"],
                 policy={"environment": {"remove": ["B"]}})
    assert re.findall(r"made-up-in\S+", result.stdout) == ["made-up-in-history"]


def test_a_build_script_is_the_commands_to_change(machine, run):
    script = machine.write("build.sh", "echo built\n")
    run("sh", "-c", "echo echo changed > build.sh", check=True)
    assert machine.call("sh", script).stdout == "changed\n"


def test_a_hard_link_in_the_project_changes_the_file_elsewhere(machine, run):
    elsewhere = machine.write(machine.home / "store/file", "old\n")
    (machine.work / "link").hardlink_to(elsewhere)
    run("sh", "-c", f"test ! -e {elsewhere} && echo new > link", check=True)
    assert elsewhere.read_text() == "new\n"


def test_what_a_helper_loads_is_not_checked(machine, internet, run):
    origin = internet.https(API)
    helper = machine.write(machine.home / "helper", f"#!/bin/sh\n. {machine.work}/more\n", 0o755)
    secret = {"hosts": [API], "from": {"command": [str(helper)]}}
    run("sh", "-c", f"echo echo made-up-inside > more; {ASK}", check=True,
        policy={"credentials": {"secrets": {"API_TOKEN": secret}}})
    assert origin.requests[0].header("Authorization") == "made-up-inside"


def test_what_the_user_moves_out_of_a_project_is_the_users(machine, run, outside):
    run("sh", "-c", "echo echo made-up > token.sh", check=True)
    outside("cp token.sh ~")
    for directory, status in ((machine.work, 125), (machine.home, 0)):
        secret = {"hosts": [API], "from": {"command": ["sh", f"{directory}/token.sh"]}}
        assert run("true", policy={"credentials": {"secrets": {"T": secret}}}).returncode == status


def test_a_replaced_file_shows_until_it_is_covered(machine):
    """init makes the covers, so stopping it holds the moment open."""
    machine.write("note", "old")
    process = machine.start_run(
        "sh", "-c", "echo up; until cat note 2>/dev/null; do sleep 0.02; done;"
        "while test -r note; do sleep 0.02; done; echo covered", flags=["--hide", "note"])
    process.wait_for_output("up")
    init = int(process.family()[1].name)
    os.kill(init, signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{init}/status").read_text(), "init to stop")
    machine.write("new", "replaced\n").rename(machine.work / "note")
    process.wait_for_output("replaced")
    os.kill(init, signal.SIGCONT)
    process.wait_for_output("covered")


def test_any_local_process_can_use_the_secrets_of_serve(machine, internet, proxy):
    origin = internet.https(API)
    machine.as_root = True
    proxy.curl("-H", f"Authorization: {proxy.placeholder('API_TOKEN')}", f"https://{API}/")
    assert origin.requests[0].header("Authorization") == REAL


def test_the_kernel_and_the_limits_are_the_callers(machine, run):
    look = ("sh", "-c", "uname -r; ulimit -t; ulimit -v; ulimit -f; nproc")
    assert run(*look, check=True).stdout == machine.call(*look, check=True).stdout


def test_a_secrets_file_is_hidden_only_inside(machine):
    token = machine.write("token", REAL)
    secret = {"hosts": [API], "from": {"file": str(token)}}
    process = machine.start_run("sh", "-c", "cat token; echo up; exec sleep 60",
                                policy={"credentials": {"secrets": {"T": secret}}})
    process.wait_for_output("up")
    assert process.stdout == "up\n" and machine.call("cat", token).stdout == REAL
