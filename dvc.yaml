# The graph. A stage depends on its settings, its data and its code. Its `params` repeat its main settings, so that
# `dvc status` names them at once. With `exec`, a stage ends when DVC does, since no shell stands between them.
stages:
  settings:  # leaves out what only says how work is carried out, so that a new time-out or batch size reruns nothing
    cmd: exec python -m coa_core settings
    always_changed: true  # DVC cannot watch the databases that params name, so this node hashes them
    params: [{params.yaml: null}]
    outs: [artifacts/settings]
    deps: [coa_core]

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
    deps: [artifacts/settings/prepare.json, inputs,
           coa_core/stages/prepare.py, coa_core/distill/logs.py, coa_core/distill/log_layouts.py, coa_core/rollouts, coa_core/tools, coa_core/data,
           coa_core/graders, coa_core/sandbox, coa_core/sql, coa_core/runtime, coa_core/system, coa_core/types.py]

  generate:
    cmd: exec python -m coa_core stage generate
    params: [seed, generate]
    outs: [artifacts/generate]
    metrics: [{metrics/generate.json: {cache: false}}]
    deps: [artifacts/settings/generate.json, artifacts/prepare/sft.parquet, artifacts/prepare/imported.parquet,
           artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files,
           coa_core/stages/generate.py, coa_core/distill/teacher, coa_core/distill/teacher_cache.py,
           coa_core/distill/imported.py, coa_core/distill/labelling.py,
           coa_core/evaluation, coa_core/graders, coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql,
           coa_core/tools, coa_core/data, coa_core/runtime, coa_core/system, coa_core/types.py]

  filter:
    cmd: exec python -m coa_core stage filter
    params: [seed]
    outs: [artifacts/filter]
    metrics: [{metrics/filter.json: {cache: false}}]
    deps: [artifacts/settings/filter.json, artifacts/generate,
           coa_core/stages/filter.py, coa_core/distill/chat_lines.py, coa_core/distill/compliance.py, coa_core/distill/filters.py,
           coa_core/distill/trimming.py, coa_core/graders, coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql,
           coa_core/tools, coa_core/data, coa_core/runtime, coa_core/system, coa_core/types.py]

  sft:
    cmd: exec python -m coa_core stage sft
    params: [seed, student, sft.epochs, sft.batch_size, sft.learner.learning_rate]
    outs: [artifacts/sft]
    metrics: [{metrics/sft.json: {cache: false}}]
    deps: [artifacts/settings/sft.json, artifacts/filter/kept.parquet, artifacts/filter/dropped.parquet, artifacts/prepare/dev.parquet,
           artifacts/prepare/sft.parquet, artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files,
           coa_core/stages/sft.py, coa_core/comas/review.py, coa_core/losses, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  rl:
    cmd: exec python -m coa_core stage rl
    params: [seed, agent, rl.steps, rl.tasks_per_step, rl.learner.learning_rate]
    outs: [artifacts/rl]
    metrics: [{metrics/rl.json: {cache: false}}]
    deps: [artifacts/settings/rl.json, artifacts/sft, artifacts/prepare/rl.parquet, artifacts/prepare/dev.parquet,
           artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files, plugins/rewards.py,
           coa_core/stages/rl.py, coa_core/losses, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  comas:
    cmd: exec python -m coa_core stage comas
    params: [seed, agent, comas.steps, comas.questions_per_step, comas.learner.learning_rate]
    outs: [artifacts/comas]
    metrics: [{metrics/comas.json: {cache: false}}]
    deps: [artifacts/settings/comas.json, artifacts/sft, artifacts/rl, artifacts/prepare/comas.parquet,
           artifacts/prepare/dev.parquet, artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files,
           coa_core/stages/comas.py, coa_core/comas, coa_core/losses, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  comas_audit:
    cmd: exec python -m coa_core stage comas_audit
    params: [seed, agent]
    outs: [artifacts/comas_audit]
    metrics: [{metrics/comas_audit.json: {cache: false}}]
    deps: [artifacts/settings/comas_audit.json, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/prepare/dev.parquet,
           artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files,
           coa_core/stages/comas_audit.py, coa_core/comas, coa_core/losses, coa_core/training, coa_core/evaluation, coa_core/graders,
           coa_core/models, coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data,
           coa_core/runtime, coa_core/system, coa_core/types.py]

  evaluate:
    cmd: exec python -m coa_core stage evaluate
    params: [seed, student, agent]
    outs: [artifacts/evaluate]
    metrics: [{metrics/evaluate.json: {cache: false}}]
    deps: [artifacts/settings/evaluate.json, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet, artifacts/prepare/reworded.parquet,
           artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files,
           coa_core/stages/evaluate.py, coa_core/comas, coa_core/distill/teacher, coa_core/distill/teacher_cache.py,
           coa_core/xmas, coa_core/evaluation, coa_core/graders, coa_core/models, coa_core/net, coa_core/rollouts,
           coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data, coa_core/runtime, coa_core/system, coa_core/types.py]

  xmas_bench:
    cmd: exec python -m coa_core stage xmas_bench
    params: [seed, agent, xmas_bench]
    outs: [artifacts/xmas_bench]
    metrics: [{metrics/xmas_bench.json: {cache: false}}]
    deps: [artifacts/settings/xmas_bench.json, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/prepare/dev.parquet, artifacts/prepare/index/passages.sha256, plugins/tools.py, plugins/tool_files, plugins/model_lists,
           coa_core/stages/xmas_bench.py, coa_core/xmas, coa_core/evaluation, coa_core/graders, coa_core/models,
           coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

  xmas_design:
    cmd: exec python -m coa_core stage xmas_design
    params: [seed, agent]
    outs: [artifacts/xmas_design]
    metrics: [{metrics/xmas_design.json: {cache: false}}]
    deps: [artifacts/settings/xmas_design.json, artifacts/xmas_bench, artifacts/sft, artifacts/rl, artifacts/comas,
           artifacts/comas_audit, artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet, artifacts/prepare/index/passages.sha256,
           plugins/tools.py, plugins/tool_files, plugins/teams.py, plugins/model_lists,
           coa_core/stages/xmas_design.py, coa_core/xmas, coa_core/evaluation, coa_core/graders, coa_core/models,
           coa_core/net, coa_core/rollouts, coa_core/sandbox, coa_core/sql, coa_core/tools, coa_core/data, coa_core/runtime,
           coa_core/system, coa_core/types.py]

  report:
    cmd: exec python -m coa_core stage report
    params: [seed]
    outs: [reports/index.html]
    metrics: [{metrics/report.json: {cache: false}}]
    deps: [artifacts/settings, artifacts/filter, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
           artifacts/evaluate, artifacts/xmas_bench, artifacts/xmas_design,
           metrics/prepare.json, metrics/generate.json, metrics/filter.json,
           metrics/sft.json, metrics/rl.json, metrics/comas.json, metrics/comas_audit.json, metrics/evaluate.json,
           metrics/xmas_bench.json, metrics/xmas_design.json,
           coa_core/stages/__init__.py, coa_core/stages/report.py, coa_core/report, coa_core/data, coa_core/runtime,
           coa_core/rollouts/tags.py, coa_core/system, coa_core/types.py]

plots:
  - sft_loss: {x: step, y: {artifacts/sft/curve.csv: loss}}
  - rl_reward: {x: step, y: {artifacts/rl/curve.csv: reward}}
  - comas_reward: {x: step, y: {artifacts/comas/curve.csv: reward/solver}}
