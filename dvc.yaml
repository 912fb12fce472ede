# The graph. A stage's params are the keys that it reads. Its deps are its data, and then the packages that it imports,
# which a test compares with the code. With `exec`, a stage ends when DVC does, since no shell stands between them.
stages:
  fingerprint:  # one node for each of the user's files, so that an edit to one reruns `prepare`
    foreach: ${data.files}
    do:
      cmd: exec python -m coa_core fingerprint "${key}"
      deps: ["${item.path}"]
      outs: [{"inputs/${key}.sha256": {cache: false}}]

  prepare:
    cmd: exec python -m coa_core stage prepare
    params: [seed, data]
    outs: [artifacts/prepare]
    metrics: [{metrics/prepare.json: {cache: false}}]
    deps: [inputs,
           coa_core/stages/prepare.py, coa_core/distill/logs.py, coa_core/rollouts, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  generate:
    cmd: exec python -m coa_core stage generate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, teacher, generate]
    outs: [artifacts/generate]
    metrics: [{metrics/generate.json: {cache: false}}]
    deps: [artifacts/prepare/sft.parquet, artifacts/prepare/imported.parquet, artifacts/prepare/index, plugins/tools.py,
           coa_core/stages/generate.py, coa_core/distill/teacher, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  filter:
    cmd: exec python -m coa_core stage filter
    params: [seed, hardware, sampler, filter]
    outs: [artifacts/filter]
    metrics: [{metrics/filter.json: {cache: false}}]
    deps: [artifacts/generate,
           coa_core/stages/filter.py, coa_core/distill/compliance.py, coa_core/distill/filters.py, coa_core/models,
           coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

  sft:
    cmd: exec python -m coa_core stage sft
    params: [seed, hardware, student, sft]
    outs: [artifacts/sft]
    metrics: [{metrics/sft.json: {cache: false}}]
    deps: [artifacts/filter/kept.parquet, artifacts/filter/dropped.parquet,
           coa_core/stages/sft.py, coa_core/comas/review.py, coa_core/losses, coa_core/training, coa_core/models,
           coa_core/rollouts, coa_core/data, coa_core/runtime, coa_core/system, coa_core/types.py]

  rl:
    cmd: exec python -m coa_core stage rl
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, student, agent, rl]
    outs: [artifacts/rl]
    metrics: [{metrics/rl.json: {cache: false}}]
    deps: [artifacts/sft, artifacts/prepare/rl.parquet, artifacts/prepare/dev.parquet, artifacts/prepare/index,
           plugins/tools.py, plugins/rewards.py,
           coa_core/stages/rl.py, coa_core/losses, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  comas:
    cmd: exec python -m coa_core stage comas
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, comas]
    outs: [artifacts/comas]
    metrics: [{metrics/comas.json: {cache: false}}]
    deps: [artifacts/rl, artifacts/prepare/comas.parquet, artifacts/prepare/index, plugins/tools.py,
           coa_core/stages/comas.py, coa_core/comas, coa_core/losses, coa_core/training, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  comas_audit:
    cmd: exec python -m coa_core stage comas_audit
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, comas]
    outs: [artifacts/comas_audit]
    metrics: [{metrics/comas_audit.json: {cache: false}}]
    deps: [artifacts/rl, artifacts/comas, artifacts/prepare/dev.parquet, artifacts/prepare/index, plugins/tools.py,
           coa_core/stages/comas_audit.py, coa_core/comas, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  evaluate:
    cmd: exec python -m coa_core stage evaluate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, student, teacher, agent, evaluate]
    outs: [artifacts/evaluate]
    metrics: [{metrics/evaluate.json: {cache: false}}]
    deps: [artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit, artifacts/prepare/dev.parquet,
           artifacts/prepare/test.parquet, artifacts/prepare/index, plugins/tools.py,
           coa_core/stages/evaluate.py, coa_core/comas, coa_core/distill/teacher, coa_core/xmas, coa_core/evaluation,
           coa_core/graders, coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools,
           coa_core/data, coa_core/runtime, coa_core/system, coa_core/types.py]

  xmas_bench:
    cmd: exec python -m coa_core stage xmas_bench
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_bench]
    outs: [artifacts/xmas_bench]
    metrics: [{metrics/xmas_bench.json: {cache: false}}]
    deps: [artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit, artifacts/prepare/dev.parquet,
           artifacts/prepare/index, plugins/tools.py, plugins/model_lists,
           coa_core/stages/xmas_bench.py, coa_core/xmas, coa_core/evaluation, coa_core/graders, coa_core/models,
           coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

  xmas_design:
    cmd: exec python -m coa_core stage xmas_design
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_design]
    outs: [artifacts/xmas_design]
    metrics: [{metrics/xmas_design.json: {cache: false}}]
    deps: [artifacts/xmas_bench, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/prepare/test.parquet, artifacts/prepare/index, plugins/tools.py, plugins/teams.py,
           plugins/model_lists,
           coa_core/stages/xmas_design.py, coa_core/xmas, coa_core/evaluation, coa_core/graders, coa_core/models,
           coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/tools, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

  report:
    cmd: exec python -m coa_core stage report
    params: [seed]
    outs: [reports/index.html]
    metrics: [{metrics/report.json: {cache: false}}]
    deps: [params.yaml, artifacts/filter, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/evaluate, artifacts/xmas_bench, metrics/prepare.json, metrics/generate.json, metrics/filter.json,
           metrics/sft.json, metrics/rl.json, metrics/comas.json, metrics/comas_audit.json, metrics/evaluate.json,
           metrics/xmas_bench.json, metrics/xmas_design.json,
           coa_core/stages/__init__.py, coa_core/stages/report.py, coa_core/report, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

plots:
  - sft_loss: {x: step, y: {artifacts/sft/curve.csv: loss}}
  - rl_reward: {x: step, y: {artifacts/rl/curve.csv: reward}}
  - comas_reward: {x: step, y: {artifacts/comas/curve.csv: [reward/solver, reward/scorer]}}
