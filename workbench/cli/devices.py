"""`workbench devices`."""

from contextlib import ExitStack

import click

from workbench.backends.choose import gpu_present
from workbench.base.text import rough_size
from workbench.cli import common


@click.command("devices")
def command() -> None:
    """Show each back end's devices, or what it is missing."""
    from workbench.base.errors import BackendUnavailable
    from workbench.runner.worker import Worker

    with ExitStack() as stack:
        for worker in [stack.enter_context(Worker(name)) for name in ("cuda", "hip", "sim")]:
            try:
                machine = worker.ready()
            except BackendUnavailable as error:
                common.say(f"{worker.backend}: not usable: {error}")
                continue
            versions = ", ".join(
                f"{name} {version}" for name, version in machine["versions"].items()
            )
            common.say(f"{worker.backend}: usable ({versions})")
            for index, device in enumerate(machine["devices"]):
                facts = [
                    device["name"],
                    rough_size(device["memory"]),
                    device["arch"],
                    device["bus_id"],
                ]
                facts.append(f"granule {rough_size(device['granule'])}")
                if device["peak_bandwidth"]:
                    facts.append(f"peak {device['peak_bandwidth'] / 1e9:,.0f} GB/s")
                common.say(f"  {index}  {', '.join(filter(None, facts))}")
    common.say(f"auto takes {gpu_present() or 'sim'}")
