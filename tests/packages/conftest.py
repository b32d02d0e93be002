import os

import pytest

from packages.system import Image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("installing the .deb in a throwaway system takes root")
    built = Image(tmp_path_factory.mktemp("image"))
    yield built
    built.system.close()
