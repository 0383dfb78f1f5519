name: Health after
description: The counters count from the start of the run.
tags: [health, memory, bandwidth, load]
requires: {hardware: true}
vars: {ignore: [], ignore_xids: [], max_corrected: 0, max_temperature: null, pcie_width: null}
steps:
  - device.health:
      device: 0
      since: run
      ignore: $ignore
      ignore_xids: $ignore_xids
      max_corrected: $max_corrected
      max_temperature: $max_temperature
      pcie_width: $pcie_width
