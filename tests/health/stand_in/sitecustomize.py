"""Gives every process that has this folder on its path the machine that STAND_IN_NODE describes.

It shows that the workbench reads and judges what it is told. It is no evidence about hardware.
"""

import sys

import stand_in_driver
import stand_in_libraries
import stand_in_workers
from stand_in_node import NODE

stand_in_driver.install()
(
    stand_in_libraries.install_nvml
    if NODE.vendor == "nvidia"
    else stand_in_libraries.install_amd_smi
)()
if sys.orig_argv[1:3] == ["-m", "workbench"] and "--cluster" not in sys.orig_argv:
    stand_in_workers.install(1 + len(NODE.gpus))
