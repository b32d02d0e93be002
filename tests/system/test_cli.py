"""What all commands share: options, settings, help and completion."""

import json
import os
import re
import subprocess
from pathlib import Path

import msgpack
import pytest

from harness import PADDOCK, Queue, RedisServer, cli, wait_for
from harness.machine import environment, program


def submitted(queue):
    (message,) = queue.redis.lrange(queue.key("in"), 0, -1)
    return msgpack.unpackb(message)


def submit(queue, *flags):
    done = queue.cli("submit", "-", "--run", "r", *flags, input="1")
    assert done.returncode == 0, done.stderr
    return submitted(queue)


def command_names():
    return re.findall(r"^  ([a-z]+) ", cli("--help").stdout, re.MULTILINE)


def test_version_and_help():
    assert re.fullmatch(r"paddock \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert {"run", "submit", "sweep", "worker", "local"} <= set(command_names())
    for name in command_names():
        assert cli(name, "--help").stdout.startswith(f"Usage: paddock {name}")
    assert cli("help", "run").stdout == cli("-h", "run").stdout == cli("run", "--help").stdout
    bare = cli()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", cli("--help").stdout)


@pytest.mark.parametrize(
    "words, message",
    [
        (["swep"], 'unknown command "swep"; did you mean `sweep`?'),
        (["run", "-", "--parm", "a=1"], "unknown option --parm; did you mean --param?"),
        (["--frames", "a=b", "run", "-"], "did you mean --frame?"),
        (["run", "-", "--seed"], "--seed needs a value"),
        (["run", "-", "--seed", "--json"], "--seed needs a value"),
        (["run", "-", "--json=1"], "--json takes no value"),
        (["run", "-", "--seed", "1x"], '--seed must be a whole number from 0 to 4294967295, not "1x"'),
        (["run", "-", "--queue", "a}b"], "--queue must be"),
        (["run", "-", "--redis", "http://x"], "must start with redis://"),
        (["run", "-", "--config", "/nonexistent"], "cannot read the config file"),
        (["run", "\x1b[2J"], "cannot read \\x1b[2J"),
        (["completion", "csh"], "bash, zsh, fish or man"),
    ],
)
def test_wrong_usage_is_named(words, message):
    done = cli(*words, input="1")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_options_stand_anywhere(queue, tmp_path):
    (tmp_path / "--odd.py").write_text("2 + 2")
    # The value of --run is a command's name.
    words = ["--run", "sweep", f"--redis={queue.url}", "submit", "--queue", queue.name, "--", "--odd.py"]
    done = cli(*words, cwd=tmp_path)
    job = submitted(queue)
    assert (job["run"], job["code"], job["id"] + "\n") == ("sweep", "2 + 2", done.stdout)
    assert "no worker" in done.stderr


def test_a_flag_beats_a_variable_which_beats_the_file(server, tmp_path):
    config = tmp_path / "paddock.json"
    flag, variable, file = Queue(server), Queue(server), Queue(server)
    config.write_text(json.dumps({"redis": server.url, "queue": file.name, "cache_mb": 64}))
    words = ["submit", "-", "--run", "r", "--config", config]
    cli(*words, "--id", "file", input="1")
    cli(*words, "--id", "variable", input="1", env={"PADDOCK_QUEUE": variable.name})
    cli(*words, "--id", "flag", "--queue", flag.name, input="1", env={"PADDOCK_QUEUE": variable.name})
    assert [submitted(each)["id"] for each in (file, variable, flag)] == ["file", "variable", "flag"]


@pytest.mark.parametrize(
    "text, message",
    [
        ('{"slot": 2}', 'unknown setting "slot"; did you mean "slots"?'),
        ('{"redis": ["a"]}', '"redis" must be a string or a number'),
        ('{"no-landlock": "yes"}', "must be true or false"),
        ('{"cache-mb": 1, "cache_mb": 2}', "set twice"),
        ("[]", "one JSON object"),
        ('{\n"redis": "hunter2', ":2:17: not valid JSON"),
    ],
)
def test_a_wrong_config_file_is_refused(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    done = cli("run", "-", input="1", env={"PADDOCK_CONFIG": str(tmp_path / "config")})
    assert done.returncode == 2
    assert message in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("form", ["unix://:hunter2@{}", "unix://{}?password=hunter2"])
def test_a_password_leaves_the_process_list(form):
    with RedisServer(password="hunter2") as server:
        words = [PADDOCK, "submit", "-", "--run", "r", "--redis", form.format(server.socket)]
        with subprocess.Popen(words, env=environment(), stdin=subprocess.PIPE) as process:
            shown = Path(f"/proc/{process.pid}/cmdline")
            wait_for(lambda: b"***" in shown.read_bytes(), "the wipe")
            assert b"hunter2" not in shown.read_bytes()
            process.communicate(b"1", timeout=60)
        assert submitted(Queue(server, "default"))["code"] == "1"


def test_an_absent_redis_is_status_3(tmp_path):
    for words in (["submit", "--run", "r"], ["run"], ["sweep", "--grid", "a=1"]):
        done = cli(*words, "-", "--redis", f"unix://{tmp_path.parent}/none", input="1")
        assert done.returncode == 3 and "/none" in done.stderr


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        quiet, loud = (
            subprocess.run([PADDOCK, "completion", "zsh"], stdout=to, stderr=subprocess.PIPE, timeout=60)
            for to in (closed, full)
        )
    assert (quiet.returncode, quiet.stderr) == (0, b"")
    assert loud.returncode == 2 and b"No space left" in loud.stderr


def test_job_flags_become_the_protocols_fields(queue):
    job = submit(
        queue,
        *("--iteration", 4, "--id", "j", "--policy", "strict", "--check", "lookahead", "--seed", 0),
        *("--keep", "k", "--priority", "high", "--ttl", 60, "--dead-letter", "all", "--meta", "who=me"),
        *("--limit", "wall_s=1.5", "--limit", "memory_mb=64", "--frame", "a=spy", "--frame", "b=eps"),
        *("--until", "b=2021-06", "--until", "2020-12-31", "--lag", "b=45d", "--columns", "a=Close,7203"),
    )
    assert job == {
        "run": "r",
        "iteration": 4,
        "id": "j",
        "code": "1",
        "policy": "strict",
        "check": ["lookahead"],
        "seed": 0,
        "keep": "k",
        "priority": "high",
        "ttl_s": 60,
        "dead_letter": "all",
        "params": {},
        "meta": {"who": "me"},
        "limits": {"memory_mb": 64, "wall_s": 1.5},
        "frames": {
            "a": {"ref": "spy", "until": "2020-12-31", "columns": ["Close", "7203"]},
            "b": {"ref": "eps", "until": "2021-06", "lag_s": 45 * 86400},
        },
    }


def test_params_are_json_or_else_text(queue):
    typed = {"20": 20, "0.5": 0.5, ".5": 0.5, "true": True, "False": False, "null": None, "[1,2]": [1, 2]}
    typed |= {"SPY": "SPY", '"20"': "20", "007": "007", "2020-01-31": "2020-01-31", "a=b": "a=b", "": ""}
    flags = [f"--param=p{number}={text}" for number, text in enumerate(typed)]
    params = submit(queue, "--param", '{"p0": "replaced", "whole": {"x": 1}}', *flags)["params"]
    assert params.pop("whole") == {"x": 1}
    assert repr(list(params.values())) == repr(list(typed.values()))


def test_bash_completes_commands_actions_and_options():
    def completed(*words):
        call = 'COMP_WORDS=(paddock "$@"); COMP_CWORD=$#; _paddock; echo "${COMPREPLY[@]}"'
        script = cli("completion", "bash").stdout + call
        return subprocess.check_output(["bash", "-c", script, "bash", *words], text=True, timeout=60).split()

    assert completed("") == command_names()
    assert completed("--json", "sw") == ["sweep"]
    assert completed("sweep", "job.py", "--gr") == ["--grid"]
    assert completed("completion", "") == ["bash", "zsh", "fish", "man"]
    assert completed("run", "--param", "") == completed("run", "") == []


def test_fish_completes_options():
    script = cli("completion", "fish").stdout + "complete -C 'paddock sweep --gr'"
    words = [program("fish"), "--no-config", "-c", script]
    assert subprocess.check_output(words, text=True, timeout=60).startswith("--grid\t")


def test_zsh_reads_its_script():
    script = "compdef() { echo $*; }\n" + cli("completion", "zsh").stdout
    shown = subprocess.check_output([program("zsh"), "-fc", script], text=True, timeout=60)
    assert shown == "_paddock paddock\n"


def test_the_manual_page_is_sound_roff():
    words, page = [program("groff"), "-man", "-ww", "-Tascii", "-P-cbou"], cli("completion", "man").stdout
    done = subprocess.run(words, input=page, capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    assert all(f"paddock {name}" in done.stdout for name in command_names())
    assert "--grid" in done.stdout and "PADDOCK_SLOTS" in done.stdout
