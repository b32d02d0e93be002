from harness import release


def test_x(queue):
    with release.worker(queue):
        assert release.python(queue, "result = paddock.connect().run('1+1').value") == 2
        assert release.cli(queue, "status").returncode == 0
