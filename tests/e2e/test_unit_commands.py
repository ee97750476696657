"""What the systemd unit relies on, without systemd: `reload`, root's `ca` and `env`, a purge."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.pki import Authority
from support.service import Service
from support.waiting import wait_until
from support.world import UID

PACKAGING = Path(__file__).parents[2] / "launcher/packaging"
TOKEN = "made-up-token-0123456789-0123456789"
SECRET = {"credentials": {"secrets": {"API_TOKEN": {"hosts": ["api.example.com"]}}}}
STATE, BUNDLE = Path("/var/lib/private/postern"), Path("/var/lib/postern-clients/bundle.pem")


@pytest.fixture
def service(machine, internet, serve):
    internet.https(["example.com", "example.org"])
    (machine.scratch / "run").mkdir()
    machine.env["POSTERN_RUNTIME_DIRECTORY"] = machine.scratch / "run"
    return Service(machine, serve, {"network": {"allow": ["example.com"]}}, workers=2)


def verdicts(service):
    return [service.connect(f"example.{end}:443").status for end in ("com", "org")]


@pytest.mark.threads
def test_reload_returns_only_once_the_policy_is_in_force(machine, service):
    service.file.write_text("network: {allow: [example.org]}\n")
    proxy = int(service.process.proxy().name)
    os.kill(proxy, signal.SIGSTOP)
    try:
        reloads = [machine.start("postern", "reload") for _ in range(3)]
        with pytest.raises(subprocess.TimeoutExpired):
            reloads[0].wait(0.5)
    finally:
        os.kill(proxy, signal.SIGCONT)
    assert [(each.wait().returncode, each.stderr) for each in reloads] == [(0, "")] * 3
    assert verdicts(service) == [403, 200]


def test_reload_of_a_broken_policy_fails_with_the_reason(machine, service):
    service.file.write_text("network: {alow: [example.org]}\n")
    result = machine.postern("reload")
    assert result.returncode == 1 and "stays as it was" in result.stderr
    assert "network.alow: unknown key" in result.stderr
    assert verdicts(service) == [200, 403]
    assert service.reload({"network": {"allow": ["example.org"]}}) == "reloaded the policy\n"


def test_more_callers_than_one_reload_takes_are_all_answered(machine, service):
    os.kill(service.process.pid, signal.SIGSTOP)
    reloads = [machine.start("postern", "reload") for _ in range(20)]
    os.kill(service.process.pid, signal.SIGCONT)
    assert {each.wait().returncode for each in reloads} == {0}


def test_reload_fails_if_the_service_ends_or_is_not_running(machine, service, serve):
    os.kill(service.process.pid, signal.SIGSTOP)
    waiting = machine.start("postern", "reload")
    status = Path(f"/proc/{service.process.pid}/status")
    wait_until(lambda: "ShdPnd:\t0000000000000001" in status.read_text(), "the signal")
    service.process.send_signal(signal.SIGKILL)
    assert waiting.wait().returncode == 1 and "the service ended" in waiting.stderr
    service.process.wait().popen.returncode = 0  # This end was meant.
    result = machine.postern("reload")
    assert result.returncode == 1 and "no service is running" in result.stderr
    serve()
    machine.postern("reload", check=True)


def test_the_runtime_directory_is_private_and_of_one_service(machine, service):
    def refusal():
        result = machine.postern("serve", "--listen", "127.0.0.1:0")
        assert result.returncode == 1
        return result.stderr
    assert "another serve uses" in refusal()
    machine.postern("reload", check=True)
    assert {file.stat().st_mode & 0o777 for file in (machine.scratch / "run").iterdir()} == {0o600}
    (machine.scratch / "run").chmod(0o777)
    assert "not writable by all" in refusal()


class Unit:
    """`serve` as another user, with its state laid out as systemd does for DynamicUser."""

    def __init__(self, machine):
        self.machine = machine
        for path in (STATE, machine.env["POSTERN_RUNTIME_DIRECTORY"]):
            path.mkdir(0o700, parents=True)
            os.chown(path, UID, UID)
        Path("/var/lib/postern").symlink_to("private/postern")
        self.flags = ["--state", "/var/lib/postern"]

    def start(self, policy, **env):
        self.flags += self.machine.policy_options(policy)
        self.process = self.machine.start("postern", "serve", *self.flags, env=env)
        self.process.wait_for_output("listening on", "stderr")
        STATE.parent.chmod(0o700)

    def sudo(self, *arguments):
        self.machine.as_root = True
        result = self.machine.postern(*arguments, umask=0o077)
        self.machine.as_root = False
        return result


@pytest.fixture
def unit(machine):
    if not machine.can_switch_user:
        pytest.skip("it needs a CA that another user owns")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "lib", "/var/lib"], check=True)
    machine.env["POSTERN_RUNTIME_DIRECTORY"] = Path("/var/lib/run")
    yield Unit(machine)
    subprocess.run(["umount", "--lazy", "/var/lib"], check=True)


def test_root_prints_what_any_client_of_the_unit_needs(machine, internet, unit):
    origin = internet.https("api.example.com")
    unit.start(SECRET, API_TOKEN=TOKEN)
    variables = unit.sudo("env", *unit.flags).stdout
    assert str(BUNDLE) in variables and TOKEN not in variables
    machine.call("sh", "-c", variables + 'curl -H "Authorization: $API_TOKEN" '
                 "https://api.example.com/", check=True)
    assert origin.requests[0].header("Authorization") == TOKEN
    assert BUNDLE.read_text().endswith(unit.sudo("ca", *unit.flags).stdout or "a certificate")
    assert "PRIVATE" not in BUNDLE.read_text() and os.listdir(STATE) == ["ca.pem"]
    for command in ("ca", "env"):
        assert "sudo" in machine.postern(command, *unit.flags).stderr


def test_clients_and_paths_take_the_services_variables(machine, unit):
    own = machine.policy_options(SECRET)[1]
    unit.start({"clients": {"ci": {"token": {"env": "CI_TOKEN"}, "policy": "${OWN}"}}},
               API_TOKEN=TOKEN, CI_TOKEN="made-up-client-token", OWN=own)
    result = unit.sudo("env", *unit.flags, "--client", "ci")
    assert "ci:made-up-client-token@" in result.stdout and "API_TOKEN=" in result.stdout, result
    assert "BEGIN CERTIFICATE" in unit.sudo("ca", *unit.flags).stdout


def test_the_service_does_not_choose_what_root_puts_in_the_bundle(machine, unit):
    chosen = machine.write("chosen.pem", Authority("The Service's Choice").pem)
    unit.start(SECRET, API_TOKEN=TOKEN, SSL_CERT_FILE=chosen)
    assert unit.sudo("env", *unit.flags).returncode == 0
    assert chosen.read_text().split("\n")[1] not in BUNDLE.read_text()
    assert machine.world.authority.pem in BUNDLE.read_text()


@pytest.mark.parametrize("command", ["ca", "env"])
def test_root_makes_no_ca_for_the_unit_or_beside_it(machine, unit, command):
    assert "systemctl restart postern" in unit.sudo(command, *unit.flags).stderr
    assert os.listdir(STATE) == []
    own = machine.home / ".local/state/postern"
    result = unit.sudo(command)
    assert result.returncode and f"--state {own} for a new one" in result.stderr
    assert not own.exists()
    assert unit.sudo(command, "--state", own).returncode == 0
    result = unit.sudo(command)
    assert result.returncode == 0 and "for the service's, give --state" in result.stderr


def test_a_purge_removes_the_links_and_keeps_the_state(machine):
    root = machine.work / "root"
    kept = [machine.write(root / path, "") for path in (
        "var/lib/private/postern/ca.pem", "var/log/private/postern/audit.jsonl")]
    machine.write(root / "var/lib/postern-clients/bundle.pem", "")
    links = {
        "etc/systemd/system/multi-user.target.wants/postern.service":
            "/lib/systemd/system/postern.service",
        "run/systemd/system/sockets.target.wants/postern.socket":
            "/usr/lib/systemd/system/postern.socket",
        "var/lib/postern": "private/postern",
        "var/log/postern": "private/postern",
        "etc/systemd/system/multi-user.target.wants/other.service":
            "/lib/systemd/system/other.service"}
    for path, target in links.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(target)

    def left_after(action):
        machine.call("sh", "-s", action, input=(PACKAGING / "debian/postrm.in").read_text(),
                     env={"DPKG_ROOT": root}, check=True)
        return [path for path in links if (root / path).is_symlink()]
    assert left_after("upgrade") == left_after("remove") == list(links)
    assert left_after("purge") == list(links)[-1:]
    assert all(map(Path.exists, kept)) and not (root / "var/lib/postern-clients").exists()
