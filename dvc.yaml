# The graph. A stage depends on the outputs of earlier stages, and on its file in artifacts/settings. That file is its
# fingerprint: the settings, code, plug-ins, data and weights that define its result.
# With `exec`, a stage ends when DVC does, since no shell stands between them.
stages:
  settings:
    cmd: exec python -m coa_core settings
    always_changed: true
    params: [{params.yaml: null}]
    outs: [{artifacts/settings: {persist: true}}]

  synthesize:
    cmd: exec python -m coa_core stage synthesize
    deps: [artifacts/settings/synthesize.json]
    outs: [artifacts/synthesize]
    metrics: [{metrics/synthesize.json: {cache: false}}]

  prepare:
    cmd: exec python -m coa_core stage prepare
    deps: [artifacts/settings/prepare.json, artifacts/synthesize/tasks.parquet]
    outs: [artifacts/prepare]
    metrics: [{metrics/prepare.json: {cache: false}}]

  generate:
    cmd: exec python -m coa_core stage generate
    deps: [artifacts/settings/generate.json, artifacts/prepare/sft.parquet, artifacts/prepare/imported.parquet,
           artifacts/prepare/index/passages.sha256]
    outs: [artifacts/generate]
    metrics: [{metrics/generate.json: {cache: false}}]

  filter:
    cmd: exec python -m coa_core stage filter
    deps: [artifacts/settings/filter.json, artifacts/generate]
    outs: [artifacts/filter]
    metrics: [{metrics/filter.json: {cache: false}}]

  sft:
    cmd: exec python -m coa_core stage sft
    deps: [artifacts/settings/sft.json, artifacts/filter/kept.parquet, artifacts/prepare/dev.parquet,
           artifacts/prepare/sft.parquet, artifacts/prepare/index/passages.sha256]
    outs: [artifacts/sft]
    metrics: [{metrics/sft.json: {cache: false}}]

  rl:
    cmd: exec python -m coa_core stage rl
    deps: [artifacts/settings/rl.json, artifacts/sft, artifacts/prepare/rl.parquet, artifacts/prepare/dev.parquet,
           artifacts/prepare/index/passages.sha256]
    outs: [artifacts/rl]
    metrics: [{metrics/rl.json: {cache: false}}]

  comas:
    cmd: exec python -m coa_core stage comas
    deps: [artifacts/settings/comas.json, artifacts/sft, artifacts/rl, artifacts/prepare/comas.parquet,
           artifacts/prepare/dev.parquet, artifacts/prepare/index/passages.sha256]
    outs: [artifacts/comas]
    metrics: [{metrics/comas.json: {cache: false}}]

  comas_audit:
    cmd: exec python -m coa_core stage comas_audit
    deps: [artifacts/settings/comas_audit.json, artifacts/sft, artifacts/rl, artifacts/comas,
           artifacts/prepare/dev.parquet, artifacts/prepare/index/passages.sha256]
    outs: [artifacts/comas_audit]
    metrics: [{metrics/comas_audit.json: {cache: false}}]

  evaluate:
    cmd: exec python -m coa_core stage evaluate
    deps: [artifacts/settings/evaluate.json, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet, artifacts/prepare/reworded.parquet,
           artifacts/prepare/index/passages.sha256]
    outs: [artifacts/evaluate]
    metrics: [{metrics/evaluate.json: {cache: false}}]

  xmas_bench:
    cmd: exec python -m coa_core stage xmas_bench
    deps: [artifacts/settings/xmas_bench.json, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/prepare/dev.parquet, artifacts/prepare/index/passages.sha256]
    outs: [artifacts/xmas_bench]
    metrics: [{metrics/xmas_bench.json: {cache: false}}]

  xmas_design:
    cmd: exec python -m coa_core stage xmas_design
    deps: [artifacts/settings/xmas_design.json, artifacts/xmas_bench, artifacts/sft, artifacts/rl, artifacts/comas,
           artifacts/comas_audit, artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet,
           artifacts/prepare/index/passages.sha256]
    outs: [artifacts/xmas_design]
    metrics: [{metrics/xmas_design.json: {cache: false}}]

  report:
    cmd: exec python -m coa_core stage report
    deps: [artifacts/settings, artifacts/filter, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/evaluate, artifacts/xmas_bench, artifacts/xmas_design, metrics/synthesize.json, metrics/prepare.json,
           metrics/generate.json, metrics/filter.json, metrics/sft.json, metrics/rl.json, metrics/comas.json,
           metrics/comas_audit.json, metrics/evaluate.json, metrics/xmas_bench.json, metrics/xmas_design.json]
    outs: [reports/index.html]
    metrics: [{metrics/report.json: {cache: false}}]

plots:
  - sft_loss: {x: step, y: {artifacts/sft/curve.csv: loss}}
  - rl_reward: {x: step, y: {artifacts/rl/curve.csv: reward}}
  - comas_reward: {x: step, y: {artifacts/comas/curve.csv: reward/solver}}
