"""Rules as people type them: each works, or gets a message with the remedy."""

import shlex
import subprocess

import pytest

from support.wire import response

HOST = "api.example.com"


def read_inside(run, *paths, **options):
    result = run("sh", "-c", 'cat "$@" 2>/dev/null; echo ran', "sh", *paths, check=True, **options)
    assert result.stdout.endswith("ran\n")
    return result.stdout.split()[:-1], result.stderr


@pytest.mark.parametrize("entry", [
    "$HOME/app/conf/.env", "$PWD/conf/.env", "$APP/conf/.env", r".\conf\.env", r"conf\.env",
    " conf/.env ", "other,conf/.env", "conf/.env, other", "$APP/other,$APP/conf"])
def test_a_denied_path_is_read_as_it_was_meant(machine, run, entry):
    app = machine.write(machine.home / "app/conf/.env", "private\n").parents[1]
    machine.write(app / "open", "open\n")
    options = dict(cwd=app, env={"APP": str(app)})
    for how in dict(flags=["--hide", entry]), dict(policy={"filesystem": {"deny": [entry]}}):
        seen, stderr = read_inside(run, "conf/.env", "open", **options, **how)
        assert seen == ["open"] and ("give each by itself" in stderr) == ("," in entry)
    asked = machine.postern("check", "--hide", entry, "./conf/.env", **options)
    assert asked.returncode == 1 and "--hide" in asked.stdout


@pytest.mark.parametrize("name, entry", [
    ("routes/$id.tsx",) * 2, ("[id].tsx",) * 2, (r"a\b",) * 2, ("My Notes",) * 2,
    ("My Notes", r"My\ Notes"), ("open,old", r"open\,old"), ("$BIN", r"\$BIN")])
def test_an_odd_name_can_still_be_hidden_in_silence(machine, run, name, entry):
    machine.write(name, "private\n")
    machine.write("open", "open\n")
    assert read_inside(run, name, "open", flags=["--hide", entry]) == (["open"], "")


def test_a_file_of_the_literal_name_does_not_lift_the_other_reading(machine, run):
    for name in "a", "b", "a,b":
        machine.write(name, "private\n")
    assert read_inside(run, "a", "b", "a,b", flags=["--hide", "a,b"])[0] == []


def test_a_repository_reads_no_variable_but_the_home(machine, run):
    machine.write(".postern.yaml", "filesystem: {deny: [$PWD/a, $NAME]}")
    machine.write("a", "private\n")
    machine.write("b-value", "open\n")
    seen, stderr = read_inside(run, "a", "b-value", env={"NAME": "b-value"})
    assert seen == ["open"] and "$NAME cannot be read" in stderr and "b-value" not in stderr


def test_a_project_under_the_home_variable_counts(machine, run):
    app = machine.write(machine.home / "app/.env", "private\n").parent
    policy = {"projects": {"$HOME/app": {"filesystem": {"deny": [".env"]}}}}
    assert read_inside(run, ".env", cwd=app, policy=policy) == ([], "")


@pytest.mark.parametrize("policy, remedy", [
    ("filesystem: {deny: [$UNSET/.env]}", "$UNSET is not set"),
    ("filesystem: {deny: ['%USERPROFILE%/.env']}", "write a variable as ${NAME}"),
    ("filesystem: {deny: ['.env{,.local}']}", "name each file"),
    ("filesystem: {deny: ['.en?']}", "name each file"),
    ("filesystem: {deny: ['\".env\"']}", "leave the quotes out"),
    ("filesystem: {deny: [/.env]}", "leave out the first '/'"),
    ("filesystem: {deny: [.ENV]}", "there is .env"),
    ("filesystem: {deny: ['.env\u00a0']}", "a no-break space"),
    ("credentials: {files: ['.env, .env.local']}", "give each path by itself"),
    ("credentials: {files: [\u201c.env\u201d]}", "leave the quotes out"),
    ("credentials: {files: [.ENV]}", "there is .env"),
    ("filesystem: {deny: [~]}", 'write "~"'),
    ("filesystem:\n  deny:\n    .env\n    keys\n", "give each path by itself"),
    ("filesystem:\n  deny:\n    -.env\n", "put a space after it"),
    ("network:\n  allow:\n    # - a.example\n", "set network.outbound to false"),
    ('{"chat.agent.deniedDomains": ["a.example"]}', "misspelt"),
    ('{"sandbox": {"userPolicy": {"network": {"blokedHosts": ["a.example"]}}}}', "misspelt")])
def test_run_check_and_policy_give_the_same_remedy(machine, policy, remedy):
    machine.write(".env", "private\n")
    flags = ["--policy", machine.write("p.json" if policy[0] == "{" else "p.yaml", policy)]
    assert remedy in machine.postern("run", *flags, "true", check=True).stderr
    assert remedy in machine.postern("check", *flags, "a.example", check=True).stdout
    assert remedy in " ".join(machine.postern("policy", *flags, check=True).stdout.split())


@pytest.mark.parametrize("how", [
    dict(flags=["--allow", "\u201ca.example\u201d"]), dict(flags=["--forward", "\u201880\u2019"]),
    dict(flags=["--deny", "\u201e*.a.example:443\u201c"]),
    dict(policy={"network": {"local": ["\u201c10.0.0.0/8\u201d"]}}),
    dict(policy={"network": {"requests": {HOST: {"deny": ["\u201cPOST /x\u201d"]}}}})])
def test_curly_quotes_around_a_value_are_named(run, how):
    result = run("true", **how)
    assert result.returncode == 125 and "straight quotes in place of the curly" in result.stderr


def test_other_punctuation_is_not_taken_for_quotes(run):
    result = run("true", flags=["--allow", "\u2022a.example"])
    assert result.returncode == 125 and "curly" not in result.stderr


@pytest.mark.parametrize("text", [
    '{/** Closed **/ "network": {"deny": ["a.example"]}}',
    '{"network": {"deny": ["b.example" /***/, "a.example" /* it\'s last */]}}',
    "{'keep': 'x', 'filesystem': {'deny': ['~//x']}, 'network': {'deny': ['a.example']}}",
    '{"network": {"deny": ["a.example"]}} /* No end'])
def test_a_json_policy_keeps_its_rules_among_comments(machine, text):
    result = machine.postern("check", "--policy", machine.write("p.json", text), "a.example")
    assert result.returncode == 1 and "network.deny: a.example" in result.stdout, result


@pytest.mark.parametrize("text, words", [
    ('/* Rules\n{"network": {"outbound": false}}', "a comment has no */"),
    ('{"network": {"deny": ["b.example" /* Rules\n, "a.example"]}}', "line 2: not valid JSON"),
    ('{/* a\n**/ "network" {} /* b */\n}', "line 2: not valid JSON")])
def test_a_comment_hides_no_fault_of_a_json_policy(machine, text, words):
    result = machine.postern("check", "--policy", machine.write("p.json", text), "a.example")
    assert result.returncode == 2 and words in result.stderr, result


@pytest.mark.parametrize("name", [".postern.yml", "../home/.config/postern/policy.yml"])
def test_a_policy_with_the_other_extension_is_named(machine, run, name):
    path = machine.write((machine.work / name).resolve(), "network: {outbound: false}")
    assert f"{path}: this file is not read" in run("true", check=True).stderr


def test_emptying_the_allow_list_during_a_run_is_told(machine):
    path = machine.write("p.yaml", "network:\n  allow:\n    - a.example\n")
    process = machine.start_run("sh", "-c", "echo up; cat", policy=path, stdin=subprocess.PIPE)
    process.wait_for_output("up")
    path.write_text("network:\n  allow:\n    # - a.example\n")
    process.wait_for_output("closes no host", "stderr")
    process.popen.stdin.close()


def test_config_warns_of_the_slip_that_it_adds(machine):
    result = machine.postern("config", "add", "network.deny", "22", check=True)
    assert '"*:22"' in result.stderr


def test_a_missing_root_stops_run_check_and_policy_alike(machine):
    flags = ["--policy", machine.write("p.yaml", "tls: {trust: [missing.pem]}")]
    for name, *operands in ("run", "true"), ("check", "a.example"), ("policy",):
        result = machine.postern(name, *flags, *operands)
        assert result.returncode > 1 and "missing.pem" in result.stderr, result


def test_a_grant_in_another_syntax_is_refused_with_the_remedy(run):
    result = run("true", flags=["--ro", "$DATA/x"], env={"DATA": "/usr"})
    assert result.returncode == 125 and "write a variable as ${NAME}" in result.stderr


def test_request_rules_from_an_api_reference_deny(internet, serve):
    origin = internet.https(HOST, lambda _: response(204))
    rules = ["ANY /x", "* /admin/{id}", "delete /users/:id/keys", "ALL /files/<name>.pem"]
    proxy = serve({"network": {"requests": {HOST: {"deny": rules}}}})
    for path in "/x", "/admin/7", "/users/7/keys", "/files/a.pem":
        assert proxy.https(HOST).request("DELETE", path).status == 403
    assert proxy.https(HOST).request("DELETE", "/users/7").status == 204
    assert len(origin.requests) == 1 and "warning" not in proxy.process.stderr


def test_the_remedy_removes_a_request_rule_as_it_was_typed(machine):
    machine.write(machine.home / ".config/postern/policy.yaml",
                  f"network: {{requests: {{{HOST}: {{deny: ['ANY /x/{{id}}']}}}}}}")
    check = ("check", f"https://{HOST}/x/7")
    remedy = machine.postern(*check).stdout.split("run `postern ")[1].split("`")[0]
    machine.postern(*shlex.split(remedy), check=True)
    assert machine.postern(*check).returncode == 0


VALUE = "madeup0value1"


@pytest.mark.parametrize("flags", [
    ["--mask", f"THING={VALUE}"], ["--mask", f"THING={HOST},{VALUE}"],
    ["--allow", VALUE, "--mask", f"THING={HOST}"], ["--mask", f"{VALUE}={HOST}", "--mask=THING=a"],
    ["--forward", VALUE, "--mask", f"THING={HOST}"]])
@pytest.mark.parametrize("command", [("run", "true"), ("policy",), ("serve",), ("ca",)])
def test_a_value_in_a_hosts_place_is_refused_unquoted(machine, command, flags):
    if "--forward" in flags and command[0] != "run":
        flags = ["--deny", *flags[1:]]
    result = machine.postern(command[0], *flags, *command[1:], env={"THING": VALUE})
    assert result.returncode != 0 and "the value of THING" in result.stderr
    assert VALUE not in result.stdout + result.stderr
    assert not list(machine.home.rglob("*.pem"))


def test_a_value_with_a_comma_is_not_taken_for_two_hosts(run):
    result = run("true", flags=["--mask", "THING=q1,q2"], env={"THING": "q1,q2"})
    assert result.returncode == 125 and "value of THING" in result.stderr


def test_config_and_check_take_no_value_for_a_host(machine):
    env = {"OPENAI_API_KEY": VALUE}
    for words in ("config", "add", "network.allow", VALUE), ("check", VALUE):
        result = machine.postern(*words, env=env)
        assert result.returncode == 2 and "the value of OPENAI_API_KEY" in result.stderr
        assert VALUE not in result.stdout + result.stderr
    assert not list(machine.home.rglob("policy.yaml*"))
