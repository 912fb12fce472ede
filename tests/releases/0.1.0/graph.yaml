# The graph that `coa init` wrote in version 0.1.0.
stages:
  fingerprint:
    foreach: ${data.files}
    do:
      cmd: exec python -m coa_core fingerprint "${key}"
      deps: ['${item.path}']
      outs:
      - inputs/${key}.sha256: {cache: false}
  prepare:
    cmd: exec python -m coa_core stage prepare
    params: [seed, data]
    outs: [artifacts/prepare]
    metrics:
    - metrics/prepare.json: {cache: false}
    deps: [coa.version, inputs]
  generate:
    cmd: exec python -m coa_core stage generate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, teacher, generate]
    outs: [artifacts/generate]
    metrics:
    - metrics/generate.json: {cache: false}
    deps: [coa.version, artifacts/prepare/sft.parquet, artifacts/prepare/index]
  filter:
    cmd: exec python -m coa_core stage filter
    params: [seed, filter]
    outs: [artifacts/filter]
    metrics:
    - metrics/filter.json: {cache: false}
    deps: [coa.version, artifacts/generate]
  sft:
    cmd: exec python -m coa_core stage sft
    params: [seed, hardware, student, sft]
    outs: [artifacts/sft]
    metrics:
    - metrics/sft.json: {cache: false}
    deps: [coa.version, artifacts/filter/kept.parquet]
  rl:
    cmd: exec python -m coa_core stage rl
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, rl]
    outs: [artifacts/rl]
    metrics:
    - metrics/rl.json: {cache: false}
    deps: [coa.version, artifacts/sft, artifacts/prepare/rl.parquet, artifacts/prepare/index]
  comas:
    cmd: exec python -m coa_core stage comas
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, agent, comas]
    outs: [artifacts/comas]
    metrics:
    - metrics/comas.json: {cache: false}
    deps: [coa.version, artifacts/rl, artifacts/prepare/comas.parquet, artifacts/prepare/index]
  evaluate:
    cmd: exec python -m coa_core stage evaluate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, student, teacher, agent,
      evaluate]
    outs: [artifacts/evaluate]
    metrics:
    - metrics/evaluate.json: {cache: false}
    deps: [coa.version, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet,
      artifacts/prepare/index]
  xmas_bench:
    cmd: exec python -m coa_core stage xmas_bench
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_bench]
    outs: [artifacts/xmas_bench]
    metrics:
    - metrics/xmas_bench.json: {cache: false}
    deps: [coa.version, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/prepare/dev.parquet, artifacts/prepare/index]
  xmas_design:
    cmd: exec python -m coa_core stage xmas_design
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_design]
    outs: [artifacts/xmas_design]
    metrics:
    - metrics/xmas_design.json: {cache: false}
    deps: [coa.version, artifacts/xmas_bench, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/prepare/test.parquet,
      artifacts/prepare/index]
  report:
    cmd: exec python -m coa_core stage report
    params: [seed]
    outs: [reports/index.html]
    metrics:
    - metrics/report.json: {cache: false}
    deps: [coa.version, params.yaml, artifacts/sft/models.json, artifacts/rl/models.json, artifacts/comas/models.json,
      artifacts/xmas_bench/grid.parquet, metrics/prepare.json, metrics/generate.json, metrics/filter.json,
      metrics/sft.json, metrics/rl.json, metrics/comas.json, metrics/evaluate.json, metrics/xmas_bench.json,
      metrics/xmas_design.json]
plots:
- sft_loss:
    x: step
    y: {artifacts/sft/curve.csv: loss}
- rl_reward:
    x: step
    y: {artifacts/rl/curve.csv: reward}
- comas_reward:
    x: step
    y:
      artifacts/comas/curve.csv: [reward/solver, reward/scorer]
