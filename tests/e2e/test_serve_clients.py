"""`clients`: who may use `serve`, under which rules, with which secrets and for how much."""

import json
import signal

import pytest
import yaml

from support import fleet, frames, pki
from support.fleet import ENV, TOKENS, VALUES, connect, login
from support.policies import API, SECRET_ENV, secret_policy
from support.waiting import wait_until
from support.wire import basic, response

URL = f"http://{API}/"


@pytest.fixture
def start(machine, serve):
    def start(workers=1, **policy):
        return serve(fleet.write_policy(machine, **policy), ENV, workers=workers)
    return start


def refusal(machine, policy, env=ENV, listen="127.0.0.1:0"):
    result = machine.postern("serve", *machine.policy_options(policy), "--listen", listen, env=env,
                             timeout=10)
    assert result.returncode == 2, result
    return result.stderr


def test_basic_and_bearer_name_the_client_and_go_no_further(internet, start):
    origin, proxy = internet.http(API), start()
    for value in (basic("ci", TOKENS["ci"]), basic("", TOKENS["dev"]), f"Bearer {TOKENS['ci']}",
                  f"bearer  {TOKENS['dev']}"):
        assert proxy.http(URL, headers={"Proxy-Authorization": value}).status == 200
    assert [record["client"] for record in proxy.audit(4)] == ["ci", "dev", "ci", "dev"]
    assert not any(request.header("Proxy-Authorization") for request in origin.requests)
    assert "made-up" not in proxy.process.stdout + proxy.process.stderr


def test_anything_else_gets_407_on_a_connection_that_stays_open(internet, start):
    internet.https(API)
    proxy, token = start(), TOKENS["ci"]
    client = proxy.client()
    wrong = ["Basic", "Bearer", "Basic !!!", "Basic " + "A" * 8000, basic("ci", ""), token,
             basic("dev", token), basic("ci", token[:-1]), basic("ci", token + "x"),
             basic(token, ""), f"Digest {token}", f"Bearer {token.upper()}"]
    for headers in [{}] + [{"Proxy-Authorization": value} for value in wrong]:
        reply = connect(client, headers)
        assert reply.status == 407 and "Basic" in reply.header("Proxy-Authenticate"), headers
    assert client.request("POST", URL, body="x" * 100000).status == 407
    assert not internet.dns.queries
    assert connect(client, login("ci")).status == 200
    assert {record["client"] for record in proxy.audit(14, status=407)} == {"127.0.0.1"}
    assert token not in proxy.process.stdout + proxy.process.stderr


def test_each_request_on_a_connection_shows_its_own_token(internet, start):
    internet.http(API)
    client = start(dev={"network": {"deny": [API]}}).client()
    client.host = API
    assert [client.request("GET", URL, headers).status
            for headers in (login("ci"), {}, login("dev"), login("ci"))] == [200, 407, 403, 200]


def test_git_answers_the_challenge(machine, start, forge):
    url, proxy = forge.create("acme/app", public=True), start()
    through = proxy.url.replace("//", f"//ci:{TOKENS['ci']}@")
    machine.call("git", "clone", url, check=True,
                 env={"https_proxy": through, "GIT_SSL_CAINFO": proxy.bundle})
    assert proxy.audit(status=407) and proxy.audit(client="ci", host="github.com")


def test_tokens_rotate_through_a_list(machine, internet, serve):
    internet.https(API)
    machine.write("new", "\ufeffmade-up-new\r\n", 0o600)
    path = machine.write("p.yaml", "clients: {ci: {token: [{env: ci_token}, {file: new}]}}")
    proxy = serve(path, ENV)
    old, new = proxy.client(), proxy.client()
    assert connect(old, login("ci")).status == 200
    assert connect(new, {"Proxy-Authorization": "Bearer made-up-new"}).status == 200
    path.write_text("clients: {ci: {token: {file: new}}}")
    proxy.process.send_signal(signal.SIGHUP)
    assert old.read_to_end() == b""
    assert connect(proxy.client(), login("ci")).status == 407
    assert new.start_tls(API).request().status == 200


def test_the_top_level_caps_each_client_and_check_agrees(machine, internet, start):
    hosts = ["both.example", "top.example", "own.example", "denied.example"]
    internet.http(hosts)
    proxy = start(network={"allow": ["both.example", "top.example", "denied.example"],
                           "deny": ["denied.example"]},
                  ci={"network": {"allow": ["both.example", "own.example", "denied.example"]}})
    for name, allowed in (("ci", hosts[:1]), ("dev", hosts[:2])):
        for host in hosts:
            status = proxy.http(f"http://{host}/", headers=login(name)).status
            check = machine.postern("check", "--policy", "fleet/top.yaml", "--client", name, host)
            assert (status, check.returncode) == ((200, 0) if host in allowed else (403, 1)), check


@pytest.mark.parametrize("name, url, rule", [
    ("dev", "http://top.example/", "network.allow: top.example"),
    ("dev", "http://db.example:8080/", "network.local: db.example"),
    ("dev", "http://r.example/open", "network.requests.allow: GET /open"),
    ("ci", "http://r.example/open", "network.requests.allow: GET /open"),
    ("ci", "http://top.example/", "network.allow: *.example"),
])
def test_the_rule_is_the_clients_entry_or_else_the_top_levels(machine, internet, start, name, url,
                                                              rule):
    internet.http(["top.example", "r.example"])
    internet.http("db.example", address="127.0.0.1", port=8080)
    proxy = start(network={"allow": ["top.example", "r.example"], "local": ["db.example"],
                           "requests": {"r.example": {"allow": ["GET /open"]}}},
                  ci={"network": {"allow": ["*.example"]}},
                  clients={"ci": {"token": {"env": "ci_token"}, "policy": "ci.yaml"},
                           "dev": {"token": {"env": "dev_token"}}})
    assert proxy.http(url, headers=login(name)).status == 200
    check = machine.postern("check", "--policy", "fleet/top.yaml", "--client", name, "--json", url)
    assert proxy.audit(1)[0]["rule"] == json.loads(check.stdout)["rule"] == rule


@pytest.mark.parametrize("key, host", [("allow", "top.example:80"), ("local", "localhost:8080")])
def test_the_advice_for_a_clients_refusal_lifts_it(machine, internet, start, key, host):
    """A flag adds to the top level, and so would not."""
    internet.http("top.example")
    internet.http("localhost", address="127.0.0.1", port=8080)
    top, own = {"allow": ["top.example"], "local": ["localhost:8080"]}, {"allow": ["own.example"]}
    reply = start(network=top, ci={"network": own}).http(f"http://{host}/", headers=login("ci"))
    check = machine.postern("check", "--policy", "fleet/top.yaml", "--client", "ci", "--json", host)
    advice = f"add \"{host}\" to network.{key} in the client's own policy"
    assert json.loads(check.stdout)["to_grant"] == advice
    assert reply.status == 403 and reply.body.decode().rstrip().endswith(advice)
    proxy = start(network=top, ci={"network": own | {key: [host]}})
    assert proxy.http(f"http://{host}/", headers=login("ci")).status == 200


def test_request_rules_of_both_levels_bind(internet, start):
    internet.https("r.example")
    proxy = start(network={"requests": {"r.example": {"deny": ["* /top"]}}},
                  ci={"network": {"requests": {"r.example": {"deny": ["* /own"]}}}})
    for name, expected in (("ci", [200, 403, 403]), ("dev", [200, 403, 200])):
        client = fleet.https(proxy, name, "r.example")
        assert [client.request("GET", path).status for path in ("/", "/top", "/own")] == expected


def test_a_local_host_needs_both_levels_even_from_the_pool(internet, start):
    port = internet.http("db.example", address="127.0.0.1", port=0).port
    local, url = {"local": ["db.example"]}, f"http://db.example:{port}/"
    proxy = start(network=local, ci={"network": local})
    assert [proxy.http(url, headers=login(name)).status for name in TOKENS] == [200, 403]
    assert start(ci={"network": local}).http(url, headers=login("ci")).status == 403


def test_a_placeholder_works_for_its_own_client_alone(machine, internet, start):
    origin = internet.https(API, lambda request: response(200, request.header("Authorization")))
    proxy = start()
    held = {name: fleet.placeholder(machine, machine.work / "fleet/top.yaml", name)
            for name in TOKENS}
    assert held["ci"] != held["dev"]
    for name in TOKENS:
        for owner, placeholder in held.items():
            reply = fleet.https(proxy, name).request("GET", "/", {"Authorization": placeholder})
            assert reply.text == placeholder
            sent = origin.requests[-1].header("Authorization")
            assert sent == (VALUES[name] if name == owner else placeholder)
    assert [record["client"] for record in proxy.audit(2, secrets=["API_TOKEN"])] == ["ci", "dev"]


@pytest.mark.parametrize("level", ["top", "managed"])
def test_git_bounds_above_a_client_bind_it(machine, serve, forge, managed, level):
    bounds = {"credentials": {"git": {"repositories": ["https://github.com/acme/"]}}}
    if level == "managed":
        machine.write(managed, yaml.safe_dump(bounds))
    own = {"credentials": {"secrets": {"GH_TOKEN": {"hosts": ["github.com"]}}}}
    path = fleet.write_policy(machine, ci=own, **bounds if level == "top" else {})
    env = ENV | {"GH_TOKEN": forge.token}
    proxy = serve(path, env)
    held = fleet.variables(machine, path, "--client", "ci", env=env)["GH_TOKEN"]
    for name, status in (("acme/app", 200), ("other/app", 403)):
        forge.create(name)
        assert fleet.https(proxy, "ci", "github.com").request(
            "GET", f"/{name}.git/info/refs?service=git-upload-pack",
            {"Authorization": basic("x", held)}).status == status


def test_one_client_gets_half_of_the_connections(internet, start):
    internet.https(API)
    proxy = start(limits={"connections": 8})
    held = [fleet.https(proxy, "ci") for _ in range(4)]
    for _ in range(10):
        reply = connect(proxy.client(), login("ci"))
        assert reply.status == 503 and "limits.client_connections" in reply.text
    assert fleet.https(proxy, "dev").request().status == 200
    assert all(client.request().status == 200 for client in held)
    held[0].close()
    wait_until(lambda: connect(proxy.client(), login("ci")).status == 200, "the share to return")


def test_a_good_token_past_the_limit_on_connections_is_not_called_bad(internet, start):
    internet.https(API)
    proxy = start(limits={"connections": 2})
    held = [fleet.https(proxy, name) for name in ("ci", "dev")]
    reply = connect(proxy.client(), login("ci"))
    assert reply.status == 503 and "limits.connections" in reply.text, reply
    assert all(client.request().status == 200 for client in held)


def test_dropping_the_token_does_not_escape_the_share(internet, start):
    internet.http(API)
    proxy = start(limits={"connections": 8})
    for _ in range(12):
        client = proxy.client()
        client.host = API
        assert client.request("GET", URL, login("ci")).status == 200
        assert client.request("GET", URL).status == 407
    assert proxy.http(URL, headers=login("dev")).status == 200


def test_connections_without_a_token_keep_nobody_out(internet, start):
    internet.http(API)
    proxy = start(workers=8, limits={"connections": 2})
    for _ in range(40):
        assert connect(proxy.client(), {}).status == 407
    assert proxy.http(URL, headers=login("dev")).status == 200


def test_http2_streams_count_against_the_share(internet, start):
    with frames.Origin(internet) as origin:
        proxy = start(limits={"client_connections": 3})
        client = proxy.client()
        client.tls_context = pki.client_context(proxy.ca)
        client.tls_context.set_alpn_protocols(["h2"])
        assert connect(client, login("ci")).status == 200
        peer = frames.Peer(client.start_tls(API), frames.PREFACE)
        peer.send(peer.head(1, frames.request(), end=True))
        server = origin.accept()
        server.finished(1)
        peer.send(peer.head(3, frames.request(), end=True))
        assert peer.ask(5, frames.request()).status == 503
        assert connect(proxy.client(), login("ci")).status == 503
        assert connect(proxy.client(), login("dev")).status == 200
        server.answer(1)
        assert peer.finished(1).status == 200
        assert connect(proxy.client(), login("ci")).status == 200


def test_secrets_beyond_loopback_need_clients(machine, serve):
    for listen in ("0.0.0.0:0", "[::]:0"):
        assert "must have `clients`" in refusal(machine, secret_policy(), SECRET_ENV, listen)
    path = fleet.write_policy(machine)
    proxy = serve(path, ENV | SECRET_ENV, listen="0.0.0.0:0")
    path.write_text("credentials: {secrets: {API_TOKEN: {hosts: [api.example.com]}}}")
    proxy.process.send_signal(signal.SIGHUP)
    proxy.process.wait_for_output("stays as it was.*must have `clients`", "stderr")


@pytest.mark.parametrize("policy, env, words", [
    ({}, {"ci_token": ""}, "ci_token is unset or empty"),
    ({}, {"ci_token": TOKENS["dev"]}, "ci and dev have the same token"),
    ({}, {"ci_token": "x" * 5000}, "at most 2048 bytes"),
    ({}, {"dev_value": None}, "dev_value is unset or empty"),
    ({"ci": {"limits": {"connections": 5}}}, {}, "a client's policy holds only"),
    ({"ci": {"network": {"upstream": {"url": "http://p.example"}}}}, {}, "policy holds only"),
    ({"ci": {"clients": {"x": {"token": {"env": "HOME"}}}}}, {}, "policy holds only"),
    (secret_policy(), SECRET_ENV, "move API_TOKEN to a client's policy"),
    ({"clients": {"ci": {}}}, {}, "needs a token"),
    ({"clients": {"a:b": {"token": {"env": "ci_token"}}}}, {}, "a client's name"),
    ({"clients": {"ci": {"token": {"file": "absent"}}}}, {}, "absent"),
    ({"clients": {"ci": {"token": {"env": "ci_token"}, "policy": "absent"}}}, {}, "absent"),
])
def test_mistakes_stop_the_start(machine, policy, env, words):
    message = refusal(machine, fleet.write_policy(machine, **policy), ENV | env)
    assert words in message and "made-up" not in message


def test_check_names_a_clients_secrets_without_their_values(machine):
    path = fleet.write_policy(machine, dev={"credentials": {}})

    def check(name):
        return machine.postern("check", "--policy", path, "--client", name, f"https://{API}/")
    assert "API_TOKEN" in check("ci").stdout
    assert "Allowed" in check("dev").stdout and "API_TOKEN" not in check("dev").stdout
    unknown = check("nobody")
    assert unknown.returncode == 2 and "clients: ci dev" in unknown.stderr
