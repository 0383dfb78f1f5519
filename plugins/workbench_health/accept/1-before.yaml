name: No GPU is lost
tags: [health]
requires: {hardware: true}
steps:
  - device.health: {only: lost}
---
name: Health before
tags: [health]
requires: {hardware: true}
vars: {ignore: [], ignore_xids: [], max_corrected: 0, max_temperature: null, pcie_width: null}
steps:
  - device.health:
      device: 0
      ignore: $ignore
      ignore_xids: $ignore_xids
      max_corrected: $max_corrected
      max_temperature: $max_temperature
      pcie_width: $pcie_width
