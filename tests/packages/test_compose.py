"""docker-compose.yml as Compose reads it, and its command lines run on the Dockerfile's files."""

import contextlib
import json
import re
import secrets

import pytest

from harness import ROOT, wait_for
from harness.machine import program
from packages import trial

SECRETS = {"PADDOCK_REDIS_PASSWORD": secrets.token_hex(24), "PADDOCK_TOKEN": secrets.token_hex(24)}


def read_compose(env):
    words = ["--file", ROOT / "docker-compose.yml", "--env-file", "/dev/null", "config", "--format", "json"]
    return trial.attempt(program("docker-compose"), *words, env=env)


@pytest.fixture(scope="module")
def services():
    return json.loads(trial.output(read_compose(SECRETS)))["services"]


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    done = read_compose(SECRETS | {absent: ""})
    assert done.returncode != 0 and absent in done.stderr


def test_workers_can_scale_and_nothing_is_privileged_or_public(services):
    worker = services["worker"]
    assert not {"container_name", "ports"} & set(worker)
    assert int(worker["shm_size"]) > int(worker["environment"]["PADDOCK_CACHE_MB"]) << 20
    for service in services.values():
        assert (service["cap_drop"], service["read_only"]) == (["ALL"], True)
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


@contextlib.contextmanager
def container(image, service, volume):
    """Runs a service's command until it is healthy. Only its volume, tmpfs and /dev/shm can be written."""
    options = ["--size", service.get("shm_size", 64 << 20), "--perms", "1777", "--tmpfs", "/dev/shm"]
    options += [word for path in service.get("tmpfs", []) for word in ("--perms", "1777", "--tmpfs", path)]
    options += [word for mount in service.get("volumes", []) for word in ("--bind", volume, mount["target"])]
    # Debian's Redis stands in for the Redis image.
    words = image.settings["ENTRYPOINT"] * ("build" in service) + service["command"]
    words = [word.replace("$$", "$") for word in words]  # `config` prints a dollar sign still escaped
    how = {"user": service.get("user", image.settings["USER"]), "read_only": True}
    kind, *check = service["healthcheck"]["test"]
    check = ["sh", "-c", *check] if kind == "CMD-SHELL" else check

    def is_healthy():
        return image.system.attempt(*check, env=service["environment"], **how).returncode == 0

    wait_for(lambda: not is_healthy(), f"{check} to fail while nothing runs")
    command = image.system.command(*words, options=options, **how)
    with trial.running(*command, env=service["environment"]) as process:
        wait_for(lambda: process.poll() is not None or is_healthy(), check, timeout=180)
        assert process.poll() is None, f"{words} exited"
        yield


def test_the_services_answer_a_job_that_outlived_redis(image, services, tmp_path):
    system, settings = image.system, services["worker"]["environment"]
    with (system.files / "etc/hosts").open("a") as hosts:
        hosts.write("\n127.0.0.1 redis\n")
    (system.files / "data").mkdir(exist_ok=True)
    tmp_path.chmod(0o777)
    job = [*trial.main_job("/usr")[1:], "--run", "kept", "--id", "main"]

    with container(image, services["redis"], tmp_path):
        assert "NOAUTH" in system.run("redis-cli", "ping")
        memory = system.run("redis-cli", "info", "memory", env=services["redis"]["environment"]).split()
        assert {"maxmemory_policy:noeviction", f"maxmemory:{2 << 30}"} <= set(memory)
        system.run("paddock", "submit", *job, env=settings)
    # It was killed, and wrote no snapshot: only the append-only file has the job.
    assert not (tmp_path / "dump.rdb").exists()

    # Containers each have their own ports, and these share a network.
    second = json.loads(json.dumps(services["worker"]).replace(":9100", ":9101"))
    with contextlib.ExitStack() as stack:
        for service in (services["redis"], services["worker"], second, services["dashboard"]):
            stack.enter_context(container(image, service, tmp_path))
        wait = ["redis-cli", "exists", "paddock:{default}:result:kept:main"]
        wait_for(lambda: system.run(*wait, env=services["redis"]["environment"]) == "1\n", "the kept job")
        trial.check_main_reply(system.run("paddock", *trial.main_job("/usr"), env=settings))
        assert len(json.loads(system.run("paddock", "status", "--json", env=settings))["workers"]) == 2

        scaler = (ROOT / "packaging/kubernetes.yaml").read_text()
        series = re.findall(r"max\((.*?)\)", scaler)
        metrics = system.run("curl", "-fsS", "http://127.0.0.1:9100/metrics")
        assert series and all(f"\n{each} " in metrics for each in series)

        ask = ["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "http://127.0.0.1:8470/metrics"]
        assert system.run(*ask) == "401"
        assert system.run(*ask, "-H", f"Authorization: Bearer {SECRETS['PADDOCK_TOKEN']}") == "200"
