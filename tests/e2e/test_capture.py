"""Programs that ignore the proxy variables: the sandbox's DNS, the redirect, and ports."""

import json
import socket
import textwrap

import pytest

from support.network import DEAD_IPV4
from support.policies import API, PLACEHOLDER, REAL, SECRET_ENV, secret_policy
from support.refusals import NO_IPV6, NO_NETFILTER, refusing
from support.waiting import wait_until
from support.wire import Wire

pytestmark = pytest.mark.usefixtures("either_user")

CURL = ("curl", "--silent", "--show-error", "--noproxy", "*")
OTHER = "other.example"


def python(code):
    return "python3", "-c", "import errno, socket, sys\n" + textwrap.dedent(code)


def talk(host, port):
    return python(f"""
        connection = socket.create_connection(("{host}", {port}), 10)
        connection.sendall(b"ping")
        connection.shutdown(socket.SHUT_WR)
        print(connection.makefile().read(), end="")
    """)


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_connection_by_name_gets_the_swap_and_an_audit_line(machine, internet, run):
    origin, log = internet.https(API, port=8443), machine.scratch / "audit.jsonl"
    result = run(*CURL, "-H", f"Authorization: {PLACEHOLDER}", f"https://{API}:8443/a",
                 policy=secret_policy(allow=[API]), env=SECRET_ENV, flags=["--audit", log])
    assert result.stdout == "hello", result
    assert origin.requests[0].header("Authorization") == REAL
    [record] = records(log)
    assert (record["mode"], record["host"], record["port"]) == ("intercept", API, 8443)


@pytest.mark.parametrize("address", ["203.0.113.7", "2001:db8:113::7"])
def test_connection_by_address_is_judged_as_that_address(internet, run, address):
    origin = internet.tcp(address, port=9)
    refused = run(*talk(address, 9), flags=["--allow", OTHER])
    assert "refused by network.allow" in refused.stderr and address in refused.stderr
    assert "ConnectionResetError" in refused.stderr or "not connected" in refused.stderr
    assert not origin.connections
    assert run(*talk(address, 9), flags=["--allow", address]).stdout == "ping"


def test_name_in_the_machines_hosts_file_keeps_its_name(internet, run):
    internet.tcp("203.0.113.8")
    with open("/etc/hosts", "r+") as hosts:  # The test's own copy.
        before = hosts.read()
        print("203.0.113.8 listed.example", file=hosts, flush=True)
        try:
            assert run(*talk("listed.example", 7), flags=["--allow", "listed.example"]).stdout
        finally:
            hosts.truncate(len(before))


def test_denied_name_is_refused_in_the_clients_protocol_and_never_looked_up(internet, run):
    origins = internet.http(OTHER), internet.https(OTHER)
    plain = run(*CURL, "--include", f"http://{OTHER}/", flags=["--deny", OTHER])
    assert "403 Forbidden" in plain.stdout and f"network.deny: {OTHER}" in plain.stdout
    secure = run(*CURL, f"https://{OTHER}/", flags=["--deny", OTHER])
    assert "access denied" in secure.stderr and f"{OTHER}:443 is refused" in secure.stderr
    assert not internet.dns.queries and not any(origin.connections for origin in origins)


def test_server_name_of_a_captured_tunnel_is_judged(internet, run):
    origin = internet.https([API, OTHER])
    result = run(*CURL, "--connect-to", f"{OTHER}:443:{API}:443", f"https://{OTHER}/",
                 flags=["--allow", API])
    assert "the TLS server name" in result.stderr and not origin.server_names


def test_name_that_does_not_exist_is_named(run):
    result = run(*talk("absent.example", 7))
    assert result.returncode == 1 and "postern: cannot look up absent.example:7" in result.stderr


@pytest.mark.parametrize("host", [API, OTHER])
def test_server_that_speaks_first_is_heard(internet, run, host):
    internet.tcp(host, lambda connection: connection.send("220 hello"), port=25)
    result = run(*python(f"print(socket.create_connection(('{host}', 25), 10).recv(99))"),
                 policy=secret_policy(), env=SECRET_ENV)
    assert result.stdout == "b'220 hello'\n"


def test_bytes_written_just_before_the_exit_arrive(internet, run):
    origin = internet.tcp(OTHER, Wire.read_to_end)
    run("bash", "-c", f"echo goodbye > /dev/tcp/{OTHER}/7", check=True)
    wait_until(lambda: origin.received == b"goodbye\n", "the last bytes")


def test_dns_gives_each_name_one_address_over_udp_and_tcp_and_asks_no_one(internet, run):
    script = "for name in a.example B.example b.example. a.example; do getent ahosts $name; done"
    for options in ("", "use-vc"):
        lines = run("sh", "-c", script, env={"RES_OPTIONS": options}).stdout.splitlines()
        assert [line.split()[0] for line in lines if "STREAM" in line] == [
            "198.18.1.0", "198.18.1.1", "198.18.1.1", "198.18.1.0"]
    assert not internet.dns.queries


def test_udp_fails_at_once(run):
    result = run(*python(f"""
        for family, host in (socket.AF_INET, "{DEAD_IPV4}"), (socket.AF_INET6, "2001:db8:113::1"):
            try:
                socket.socket(family, socket.SOCK_DGRAM).sendto(b"quic", (host, 443))
            except OSError as error:
                print(errno.errorcode[error.errno])
    """))
    assert result.stdout == "EPERM\nEPERM\n"


def test_own_servers_work_on_any_port(run):
    result = run(*python("""
        for port in 53, 80, 443, 3128:
            server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
            for host in "localhost", "127.0.0.1", "::1", "198.18.0.1", socket.gethostname():
                socket.create_connection((host, port), 10).sendall(b"mine")
                assert server.accept()[0].recv(9) == b"mine"
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.bind(("", 53))
        datagrams.sendto(b"mine", ("127.0.0.1", 53))
        print(datagrams.recv(9), socket.gethostbyname("a.example"))
    """))
    assert result.stdout == "b'mine' 198.18.1.0\n", result


def test_without_nftables_the_variables_work_and_nothing_else_does(internet, run):
    origin = internet.http(OTHER)
    script = f"curl -s {OTHER}; curl -s --noproxy '*' {origin.address}; echo ' '$?"
    result = run("sh", "-c", script, preexec_fn=refusing(NO_NETFILTER))
    assert result.stdout == "hello 7\n" and "Note: nftables" in result.stderr
    assert len(origin.requests) == 1


def test_without_ipv6_all_works(internet, run):
    origin = internet.tcp(OTHER)
    internet.dns.names[OTHER] = ["2001:db8:113::9", origin.address]
    result = run(*talk(OTHER, 7), flags=["--forward", "5432", "--publish", "3000"],
                 preexec_fn=refusing(NO_IPV6))
    assert (result.stdout, result.stderr) == ("ping", "")


@pytest.mark.parametrize("outside", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("inside", ["127.0.0.1", "::1"])
def test_forwarded_port_reaches_the_machine(internet, run, inside, outside):
    internet.tcp(outside, port=5432)
    policy = {"network": {"forward": [5432], "allow": [API], "outbound": False}}
    assert run(*talk(inside, 5432), policy=policy).stdout == "ping"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.0.0.9"])
def test_loopback_port_in_local_answers_and_the_next_does_not(internet, run, host):
    address = "127.0.0.1" if host == "localhost" else host
    internet.tcp(address, port=5432)
    following = internet.tcp(address, port=5433)
    assert run(*talk(host, 5432), flags=["--local", f"{host}:5432"]).stdout == "ping"
    assert "ConnectionRefused" in run(*talk(host, 5433), flags=["--local", f"{host}:5432"]).stderr
    assert not following.connections


def test_denial_binds_a_forwarded_port(internet, run):
    origin = internet.tcp("127.0.0.1", port=5432)
    result = run(*talk("127.0.0.1", 5432), flags=["--forward", "5432", "--deny", "localhost"])
    assert "refused by network.deny: localhost" in result.stderr and not origin.connections


def test_forward_opens_nothing_for_the_clients_of_serve(internet, serve):
    internet.tcp("127.0.0.1", port=5432)
    assert serve({"network": {"forward": [5432]}}).connect("localhost:5432").status == 403


@pytest.mark.parametrize("inside, outside", [("127.0.0.1", "::1"), ("::1", "127.0.0.1")])
def test_published_port_reaches_the_server_inside_until_it_ends(machine, inside, outside):
    process = machine.start_run(*python(f"""
        family = socket.getaddrinfo("{inside}", 0)[0][0]
        server = socket.create_server(("{inside}", 3000), family=family)
        print("up", flush=True)
        connection = server.accept()[0]
        connection.sendall(connection.makefile("rb").read() * 1000000)
    """), flags=["--publish", "3000"])
    process.wait_for_output("up")
    visitor = Wire(socket.create_connection((outside, 3000)))
    visitor.send("ping")
    visitor.sock.shutdown(socket.SHUT_WR)
    assert visitor.read_to_end() == b"ping" * 1000000
    assert (process.wait().returncode, process.stderr) == (0, "")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((outside, 3000))


@pytest.mark.parametrize("flags, words", [
    (["--publish", "3000"], "network.publish: cannot listen on localhost:3000: Address already"),
    (["--publish", "61213"], "port 61213 is the proxy's"),
    (["--forward", "61213"], "localhost:61213: inside, that port is the proxy's"),
    (["--forward", "80", "--publish", "80"], "cannot be both"),
    (["--forward", "localhost:80"], "'localhost:80' is not a port"),
    (["--publish", "65536"], "'65536' is not a port"),
])
def test_port_that_cannot_be_joined_stops_the_run(internet, run, flags, words):
    internet.tcp("127.0.0.1", port=3000)
    result = run("echo", "ran", flags=flags)
    assert (result.returncode, result.stdout) == (125, "") and words in result.stderr
