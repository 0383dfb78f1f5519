name: All GPUs and links are up
tags: [health]
requires: {hardware: true}
vars: {ignore: []}
steps:
  - device.health: {only: [lost, nvlink], ignore: $ignore}
---
name: Health before
tags: [health]
requires: {hardware: true}
vars:
  ignore: []
  ignore_xids: []
  max_corrected: 0
  max_uncorrected: 0
  max_temperature: null
  pcie_width: null
steps:
  - device.health:
      device: 0
      ignore: $ignore
      ignore_xids: $ignore_xids
      max_corrected: $max_corrected
      max_uncorrected: $max_uncorrected
      max_temperature: $max_temperature
      pcie_width: $pcie_width
      load_link: true
