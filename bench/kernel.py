"""A real Jupyter kernel, reached as a notebook reaches it."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

from bench.systems import PATIENCE_S

SETUP = "import numpy as np, pandas as pd, bench.workloads\nprices = bench.workloads.prices()\nresult = None"


class Kernel:
    def __init__(self, client: BlockingKernelClient) -> None:
        self._client = client

    def run(self, code: str) -> Any:
        """Runs a cell, waits until the kernel has sent all its output, and gives `result`."""
        reply = self._client.execute_interactive(
            code,
            store_history=False,
            user_expressions={"value": "result"},
            output_hook=lambda message: None,
            timeout=PATIENCE_S,
        )["content"]
        assert reply["status"] == "ok", reply
        return ast.literal_eval(reply["user_expressions"]["value"]["data"]["text/plain"])


@contextmanager
def start_kernel() -> Iterator[Kernel]:
    with TemporaryDirectory() as folder:
        manager = KernelManager(
            transport="ipc", ip=f"{folder}/kernel", connection_file=f"{folder}/kernel.json"
        )
        manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}"])
        client = manager.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(PATIENCE_S)
            kernel = Kernel(client)
            kernel.run(SETUP)
            yield kernel
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
