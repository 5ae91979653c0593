"""Makes gloo listen on the network that Ray uses.

By default gloo announces the address of the node's host name. Stock Ubuntu and Debian resolve that name to
127.0.1.1, where no other node can reach it.
"""

import os
from typing import Any


def gloo_config() -> Any:
    """Return a Ray Train configuration for gloo, under which each worker first chooses its interface."""
    from ray.train.torch import TorchConfig

    torch_backend: Any = TorchConfig().backend_cls

    class Backend(torch_backend):
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            worker_group.execute(choose_gloo_interface)
            super().on_start(worker_group, backend_config)

    class GlooConfig(TorchConfig):
        backend_cls = Backend

    return GlooConfig(backend="gloo")


def choose_gloo_interface() -> None:
    """Name the interface that has this node's Ray address, unless the user has named one."""
    import psutil  # type: ignore[import-untyped]
    import ray

    node_address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == node_address for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
