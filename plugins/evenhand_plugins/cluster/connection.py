"""Joins a Ray cluster, or starts one that talks to nothing outside this machine."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from unittest import mock

import ray

from evenhand import ConfigError, RunStopped

if TYPE_CHECKING:
    from evenhand_plugins.cluster.executor import Ray

OBJECT_STORE_BYTES = 256 * 2**20

_CLOSED_TO_THE_OUTSIDE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On every system, this keeps Ray on loopback. Otherwise it looks up a route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def connected(options: "Ray") -> Iterator[None]:
    """A connection that the calling program already has is used, and left open."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            if options.address is None:
                _start_here(options, stack)
            else:
                _init(stack, address=options.address)
        yield


def gpus_found() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


def _start_here(options: "Ray", stack: ExitStack) -> None:
    stack.enter_context(mock.patch.dict(os.environ, _CLOSED_TO_THE_OUTSIDE))
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage reports off, this process asks cloud metadata servers
    # where it is. Ray has no option to leave it out.
    stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
    _init(
        stack,
        address="local",
        include_dashboard=False,
        num_cpus=math.ceil(options.workers * options.cpus),
        resources={"TPU": 0},  # Looking for TPUs asks a metadata server too.
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=stack.enter_context(
            TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        ),
    )
    found = gpus_found()
    if options.workers * options.gpus > found:
        raise ConfigError(
            f"executor: {options.workers} workers with {options.gpus:g} GPUs each do not fit on "
            f"this machine, which has {found:g}"
        )


def _init(stack: ExitStack, address: str, **settings: Any) -> None:
    stack.callback(ray.shutdown)
    try:
        ray.init(address, logging_level=logging.ERROR, **settings)
    except ValueError as error:
        raise ConfigError(f"executor: cannot use Ray at {address!r}: {error}") from error
    except Exception as error:  # Ray raises a bare Exception when a node is slow to start.
        raise RunStopped(f"cannot reach Ray at {address!r}: {error}") from error
