name: Matrix products
tags: [load]
timeout: $load + 5 min
vars: {side: 8192, load: 5 s, of_median: 85%, sag: 10%}
matrix:
  dtype: [float16, float32, float64]
steps:
  - device.gemm: {dtype: $dtype, size: $side, time: $load}
    measure: {min_of_median: $of_median, max_sag: $sag}
