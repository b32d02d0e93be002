"""What people type at the command line: `~`, `-c` and mistakes."""

import json
import os
import pwd

import pytest

from harness import cli


@pytest.fixture
def home(tmp_path):
    (tmp_path / "job.py").write_text("p.to_csv('out.csv')\nresult = len(p)")
    (tmp_path / "p.csv").write_text("Date,Close\n2024-01-02,10\n2024-01-03,20\n")
    return tmp_path


def test_a_tilde_is_the_home_folder_in_a_runs_paths(served, home):
    words = ["run", "~/job.py", "--frame", "p=~/p.csv", "--out=~/saved", "--meta", "note=~/text", "--json"]
    done = served.cli(*words, env={"HOME": str(home)})
    assert done.returncode == 0, done.stderr
    reply = json.loads(done.stdout)
    assert (reply["value"], reply["meta"]) == (2, {"note": "~/text"})
    assert (home / "saved/out.csv").exists()


def test_a_tilde_is_the_home_folder_in_variables_and_the_config_file(home):
    (home / "config.json").write_text('{"policies": ["~/absent.json"]}')
    done = cli("policy", "show", env={"HOME": str(home), "PADDOCK_CONFIG": "~/config.json"})
    assert done.returncode == 2 and f"{home}/absent.json" in done.stderr


def test_a_tilde_with_a_name_is_that_users_home_if_there_is_one(tmp_path):
    user = pwd.getpwuid(os.getuid())
    assert f"cannot read {user.pw_dir}/absent-job.py" in cli("run", f"~{user.pw_name}/absent-job.py").stderr
    assert "cannot read ~$job.py" in cli("run", "~$job.py", cwd=tmp_path).stderr


def test_a_folder_is_a_frame_where_it_has_a_slash(served, tmp_path):
    (tmp_path / "daily").mkdir()
    for day in (2, 3):
        (tmp_path / f"daily/{day}.csv").write_text(f"Date,Close\n2024-01-0{day},10\n")
    assert served.cli("run", "-c", "len(p)", "--frame", "p=daily/", cwd=tmp_path).stdout == "2\n"
    bare = served.cli("run", "-c", "len(p)", "--frame", "p=daily", cwd=tmp_path)
    assert 'there is no frame "daily"' in bare.stdout


def test_c_gives_the_code_itself(served):
    assert served.cli("run", "-c", "-6 * params['n']", "--param", "n=7").stdout == "-42\n"
    swept = served.cli("sweep", "-c", "params['n'] + 1", "--grid", "n=1,2", "--csv")
    assert swept.stdout.splitlines() == ["n,status,value", "1,ok,2", "2,ok,3"]
    assert "<code>:1\n    1 | import os" in served.cli("run", "-c", "import os").stdout
    from_stdin = served.cli("run", "-c", "len(p)", "--frame", "p=-", input="Date,Close\n2024-01-02,10\n")
    assert from_stdin.stdout == "1\n"


@pytest.mark.parametrize(
    "words, message",
    [
        (["job.py"], 'unknown command "job.py"; to run that file, use `paddock run job.py`'),
        (["backtest"], 'unknown command "backtest"; `paddock --help` lists the commands'),
        (["ls"], 'unknown command "ls"; `paddock --help` lists the commands'),
        (["rnu"], 'unknown command "rnu"; did you mean `run`?'),
        (["dash"], 'unknown command "dash"; did you mean `dashboard`?'),
        (["run", "-", "--zzzz=secret"], "unknown option --zzzz; `paddock run --help` lists the options"),
        (["run", "-x"], "unknown option -x; `paddock run --help` lists the options"),
        (["run", "-c", "1", "+"], '-c gives the job\'s code, so what is "+"? Put the code in quotes'),
        (["run", "-c", b"'\xe9'".decode(errors="surrogateescape")], "the code of -c is not UTF-8 text"),
    ],
)
def test_a_mistake_gets_a_suggestion_only_where_one_is_likely(tmp_path, words, message):
    done = cli(*words, input="", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, f"paddock: {message}\n")
