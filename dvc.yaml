# The graph. A stage's deps are its data, then every source file that it imports: a test compares
# them with the code, and `python -m tests.graph` rewrites them. Its params are its `Params`.
# With `exec`, no shell stands between DVC and a stage, which ends when its parent does.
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
    deps: [
      inputs,
      coa_core/__init__.py, coa_core/data/files/answers.py, coa_core/data/files/choices.py,
      coa_core/data/files/chunks.py, coa_core/data/files/code.py, coa_core/data/files/corpus.py,
      coa_core/data/files/decoding.py, coa_core/data/files/domains.py,
      coa_core/data/files/json_records.py, coa_core/data/files/layouts.py,
      coa_core/data/files/limits.py, coa_core/data/files/logs.py, coa_core/data/files/row.py,
      coa_core/data/files/rows.py, coa_core/data/files/sources.py, coa_core/data/files/tables.py,
      coa_core/data/files/tasks.py, coa_core/data/files/verl.py, coa_core/data/files/workbooks.py,
      coa_core/data/options.py, coa_core/data/splits.py, coa_core/data/stored_tasks.py,
      coa_core/data/tables.py, coa_core/data/trajectories.py, coa_core/data/world,
      coa_core/errors.py, coa_core/processes.py, coa_core/rollouts/tags.py, coa_core/sealed.py,
      coa_core/settings.py, coa_core/stages/__init__.py, coa_core/stages/prepare.py,
      coa_core/stages/shared/paths.py, coa_core/stages/shared/tracking.py,
      coa_core/tools/passages.py, coa_core/tools/search.py, coa_core/tracking/outbox.py,
      coa_core/tracking/traces.py, coa_core/types.py,
    ]

  generate:
    cmd: exec python -m coa_core stage generate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, teacher, generate]
    outs: [artifacts/generate]
    metrics: [{metrics/generate.json: {cache: false}}]
    deps: [
      artifacts/prepare/sft.parquet, artifacts/prepare/imported.parquet, artifacts/prepare/index,
      plugins/tools.py,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/data/trajectories.py,
      coa_core/errors.py, coa_core/evaluation/attempts.py, coa_core/evaluation/intervals.py,
      coa_core/evaluation/journal.py, coa_core/evaluation/summary.py, coa_core/graders,
      coa_core/http.py, coa_core/models/attention.py, coa_core/models/completion.py,
      coa_core/models/engine, coa_core/models/host.py, coa_core/models/loading.py,
      coa_core/models/products.py, coa_core/models/remote.py, coa_core/models/rendering.py,
      coa_core/models/settings.py, coa_core/models/tiles.py, coa_core/models/vllm,
      coa_core/plugins.py, coa_core/processes.py, coa_core/programs/agent.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/prompting.py, coa_core/programs/teacher,
      coa_core/programs/templates.py, coa_core/progress.py, coa_core/rollouts, coa_core/sandbox,
      coa_core/sealed.py, coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/generate.py, coa_core/stages/shared/graded.py,
      coa_core/stages/shared/params.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/teacher.py,
      coa_core/stages/shared/tracking.py, coa_core/tools, coa_core/tracking/outbox.py,
      coa_core/tracking/traces.py, coa_core/types.py,
    ]

  filter:
    cmd: exec python -m coa_core stage filter
    params: [seed, hardware, sampler, filter]
    outs: [artifacts/filter]
    metrics: [{metrics/filter.json: {cache: false}}]
    deps: [
      artifacts/generate,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py, coa_core/data/tables.py,
      coa_core/data/trajectories.py, coa_core/errors.py, coa_core/http.py,
      coa_core/models/attention.py, coa_core/models/completion.py, coa_core/models/engine,
      coa_core/models/host.py, coa_core/models/loading.py, coa_core/models/products.py,
      coa_core/models/remote.py, coa_core/models/rendering.py, coa_core/models/settings.py,
      coa_core/models/tiles.py, coa_core/models/vllm, coa_core/plugins.py, coa_core/processes.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/compliance.py,
      coa_core/programs/prompting.py, coa_core/rollouts/episode.py, coa_core/rollouts/tags.py,
      coa_core/rollouts/toolbox.py, coa_core/rollouts/usage.py, coa_core/sandbox,
      coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/filter.py, coa_core/stages/shared/params.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/tracking.py, coa_core/tools,
      coa_core/tracking/outbox.py, coa_core/tracking/traces.py, coa_core/types.py,
    ]

  sft:
    cmd: exec python -m coa_core stage sft
    params: [seed, hardware, student, sft]
    outs: [artifacts/sft]
    metrics: [{metrics/sft.json: {cache: false}}]
    deps: [
      artifacts/filter/kept.parquet, artifacts/filter/dropped.parquet,
      coa_core/__init__.py, coa_core/concurrency.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/losses/objectives.py, coa_core/models/attention.py, coa_core/models/loading.py,
      coa_core/models/products.py, coa_core/models/rendering.py, coa_core/models/settings.py,
      coa_core/models/tiles.py, coa_core/processes.py, coa_core/programs/agent_prompts.py,
      coa_core/programs/prompting.py, coa_core/programs/review.py, coa_core/progress.py,
      coa_core/rollouts/episode.py, coa_core/rollouts/tags.py, coa_core/rollouts/toolbox.py,
      coa_core/rollouts/usage.py, coa_core/sealed.py, coa_core/settings.py,
      coa_core/stages/__init__.py, coa_core/stages/sft.py, coa_core/stages/shared/checkpoints.py,
      coa_core/stages/shared/course.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/tracking.py, coa_core/tracking/outbox.py, coa_core/tracking/traces.py,
      coa_core/training/learner, coa_core/training/order.py, coa_core/training/ranks.py,
      coa_core/training/sft.py, coa_core/training/snapshots.py, coa_core/types.py,
    ]

  rl:
    cmd: exec python -m coa_core stage rl
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, student, agent, rl]
    outs: [artifacts/rl]
    metrics: [{metrics/rl.json: {cache: false}}]
    deps: [
      artifacts/sft, artifacts/prepare/rl.parquet, artifacts/prepare/dev.parquet,
      artifacts/prepare/index, plugins/tools.py, plugins/rewards.py,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/evaluation/attempts.py, coa_core/evaluation/intervals.py,
      coa_core/evaluation/journal.py, coa_core/evaluation/summary.py, coa_core/graders,
      coa_core/http.py, coa_core/losses, coa_core/models/attention.py,
      coa_core/models/completion.py, coa_core/models/engine, coa_core/models/host.py,
      coa_core/models/loading.py, coa_core/models/products.py, coa_core/models/remote.py,
      coa_core/models/rendering.py, coa_core/models/settings.py, coa_core/models/tiles.py,
      coa_core/models/vllm, coa_core/plugins.py, coa_core/processes.py, coa_core/programs/agent.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/functions.py,
      coa_core/programs/prompting.py, coa_core/progress.py, coa_core/rollouts, coa_core/sandbox,
      coa_core/sealed.py, coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/rl.py, coa_core/stages/shared/checkpoints.py,
      coa_core/stages/shared/course.py, coa_core/stages/shared/graded.py,
      coa_core/stages/shared/params.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/selection.py,
      coa_core/stages/shared/tracking.py, coa_core/tools, coa_core/tracking/outbox.py,
      coa_core/tracking/traces.py, coa_core/training/curriculum.py, coa_core/training/estimators.py,
      coa_core/training/learner, coa_core/training/order.py, coa_core/training/ranks.py,
      coa_core/training/rewards.py, coa_core/training/rl.py, coa_core/training/settings.py,
      coa_core/training/snapshots.py, coa_core/training/trainee.py, coa_core/training/validation.py,
      coa_core/types.py,
    ]

  comas:
    cmd: exec python -m coa_core stage comas
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, comas]
    outs: [artifacts/comas]
    metrics: [{metrics/comas.json: {cache: false}}]
    deps: [
      artifacts/rl, artifacts/prepare/comas.parquet, artifacts/prepare/index, plugins/tools.py,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py, coa_core/graders,
      coa_core/http.py, coa_core/losses, coa_core/models/attention.py,
      coa_core/models/completion.py, coa_core/models/engine, coa_core/models/host.py,
      coa_core/models/loading.py, coa_core/models/products.py, coa_core/models/remote.py,
      coa_core/models/rendering.py, coa_core/models/settings.py, coa_core/models/tiles.py,
      coa_core/models/vllm, coa_core/plugins.py, coa_core/processes.py, coa_core/programs/agent.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/discussion.py,
      coa_core/programs/peer_rewards.py, coa_core/programs/prompting.py,
      coa_core/programs/review.py, coa_core/programs/voting.py, coa_core/progress.py,
      coa_core/rollouts, coa_core/sandbox, coa_core/sealed.py, coa_core/service.py,
      coa_core/settings.py, coa_core/stages/__init__.py, coa_core/stages/comas.py,
      coa_core/stages/shared/checkpoints.py, coa_core/stages/shared/course.py,
      coa_core/stages/shared/gold.py, coa_core/stages/shared/params.py,
      coa_core/stages/shared/paths.py, coa_core/stages/shared/peers.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/tracking.py, coa_core/tools,
      coa_core/tracking/outbox.py, coa_core/tracking/traces.py, coa_core/training/comas.py,
      coa_core/training/estimators.py, coa_core/training/learner, coa_core/training/order.py,
      coa_core/training/ranks.py, coa_core/training/settings.py, coa_core/training/snapshots.py,
      coa_core/training/trainee.py, coa_core/types.py,
    ]

  comas_audit:
    cmd: exec python -m coa_core stage comas_audit
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, comas]
    outs: [artifacts/comas_audit]
    metrics: [{metrics/comas_audit.json: {cache: false}}]
    deps: [
      artifacts/rl, artifacts/comas, artifacts/prepare/dev.parquet, artifacts/prepare/index,
      plugins/tools.py,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/evaluation/attempts.py, coa_core/evaluation/audit.py,
      coa_core/evaluation/intervals.py, coa_core/evaluation/journal.py,
      coa_core/evaluation/summary.py, coa_core/graders, coa_core/http.py,
      coa_core/losses/rewards.py, coa_core/models/attention.py, coa_core/models/completion.py,
      coa_core/models/engine, coa_core/models/host.py, coa_core/models/loading.py,
      coa_core/models/products.py, coa_core/models/remote.py, coa_core/models/rendering.py,
      coa_core/models/settings.py, coa_core/models/tiles.py, coa_core/models/vllm,
      coa_core/plugins.py, coa_core/processes.py, coa_core/programs/agent.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/discussion.py,
      coa_core/programs/peer_rewards.py, coa_core/programs/prompting.py,
      coa_core/programs/review.py, coa_core/programs/voting.py, coa_core/progress.py,
      coa_core/rollouts, coa_core/sandbox, coa_core/sealed.py, coa_core/service.py,
      coa_core/settings.py, coa_core/stages/__init__.py, coa_core/stages/comas_audit.py,
      coa_core/stages/shared/agents.py, coa_core/stages/shared/checkpoints.py,
      coa_core/stages/shared/graded.py, coa_core/stages/shared/params.py,
      coa_core/stages/shared/paths.py, coa_core/stages/shared/peers.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/tracking.py, coa_core/tools,
      coa_core/tracking/outbox.py, coa_core/tracking/traces.py,
      coa_core/training/learner/settings.py, coa_core/training/settings.py, coa_core/types.py,
    ]

  evaluate:
    cmd: exec python -m coa_core stage evaluate
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, student, teacher, agent, evaluate]
    outs: [artifacts/evaluate]
    metrics: [{metrics/evaluate.json: {cache: false}}]
    deps: [
      artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
      artifacts/prepare/dev.parquet, artifacts/prepare/test.parquet, artifacts/prepare/index,
      plugins/tools.py,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/evaluation/attempts.py, coa_core/evaluation/intervals.py,
      coa_core/evaluation/journal.py, coa_core/evaluation/scaling.py,
      coa_core/evaluation/summary.py, coa_core/evaluation/teamwork.py, coa_core/graders,
      coa_core/http.py, coa_core/models/attention.py, coa_core/models/completion.py,
      coa_core/models/engine, coa_core/models/host.py, coa_core/models/loading.py,
      coa_core/models/products.py, coa_core/models/remote.py, coa_core/models/rendering.py,
      coa_core/models/settings.py, coa_core/models/tiles.py, coa_core/models/vllm,
      coa_core/plugins.py, coa_core/processes.py, coa_core/programs/agent.py,
      coa_core/programs/agent_prompts.py, coa_core/programs/functions.py,
      coa_core/programs/prompting.py, coa_core/programs/review.py, coa_core/programs/teacher,
      coa_core/programs/team.py, coa_core/programs/teams.py, coa_core/programs/templates.py,
      coa_core/programs/voting.py, coa_core/progress.py, coa_core/rollouts, coa_core/sandbox,
      coa_core/sealed.py, coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/evaluate.py, coa_core/stages/shared/agents.py,
      coa_core/stages/shared/checkpoints.py, coa_core/stages/shared/graded.py,
      coa_core/stages/shared/params.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/sampling.py,
      coa_core/stages/shared/teacher.py, coa_core/stages/shared/tracking.py,
      coa_core/stages/shared/ways.py, coa_core/tools, coa_core/tracking/outbox.py,
      coa_core/tracking/traces.py, coa_core/types.py,
    ]

  xmas_bench:
    cmd: exec python -m coa_core stage xmas_bench
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_bench]
    outs: [artifacts/xmas_bench]
    metrics: [{metrics/xmas_bench.json: {cache: false}}]
    deps: [
      artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
      artifacts/prepare/dev.parquet, artifacts/prepare/index, plugins/tools.py, plugins/model_lists,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/evaluation/attempts.py, coa_core/evaluation/grid.py,
      coa_core/evaluation/intervals.py, coa_core/evaluation/journal.py,
      coa_core/evaluation/summary.py, coa_core/evaluation/teamwork.py, coa_core/graders,
      coa_core/http.py, coa_core/models, coa_core/plugins.py, coa_core/processes.py,
      coa_core/programs/agent.py, coa_core/programs/agent_prompts.py,
      coa_core/programs/functions.py, coa_core/programs/prompting.py, coa_core/programs/team.py,
      coa_core/programs/voting.py, coa_core/progress.py, coa_core/rollouts, coa_core/sandbox,
      coa_core/sealed.py, coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/shared/checkpoints.py, coa_core/stages/shared/graded.py,
      coa_core/stages/shared/members.py, coa_core/stages/shared/params.py,
      coa_core/stages/shared/paths.py, coa_core/stages/shared/pool.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/tracking.py,
      coa_core/stages/xmas_bench.py, coa_core/tools, coa_core/tracking/outbox.py,
      coa_core/tracking/traces.py, coa_core/types.py,
    ]

  xmas_design:
    cmd: exec python -m coa_core stage xmas_design
    params: [seed, hardware, sampler, tools, sandbox, max_outage_share, judge, agent, xmas, xmas_design]
    outs: [artifacts/xmas_design]
    metrics: [{metrics/xmas_design.json: {cache: false}}]
    deps: [
      artifacts/xmas_bench, artifacts/sft, artifacts/rl, artifacts/comas, artifacts/comas_audit,
      artifacts/prepare/test.parquet, artifacts/prepare/index, plugins/tools.py, plugins/teams.py,
      plugins/model_lists,
      coa_core/__init__.py, coa_core/cache.py, coa_core/concurrency.py,
      coa_core/data/stored_tasks.py, coa_core/data/tables.py, coa_core/errors.py,
      coa_core/evaluation/assignment.py, coa_core/evaluation/attempts.py,
      coa_core/evaluation/contest.py, coa_core/evaluation/intervals.py,
      coa_core/evaluation/journal.py, coa_core/evaluation/scaling.py,
      coa_core/evaluation/summary.py, coa_core/evaluation/teamwork.py, coa_core/graders,
      coa_core/http.py, coa_core/models, coa_core/plugins.py, coa_core/processes.py,
      coa_core/programs/agent.py, coa_core/programs/agent_prompts.py,
      coa_core/programs/functions.py, coa_core/programs/prompting.py, coa_core/programs/review.py,
      coa_core/programs/team.py, coa_core/programs/teams.py, coa_core/programs/voting.py,
      coa_core/progress.py, coa_core/rollouts, coa_core/sandbox, coa_core/sealed.py,
      coa_core/service.py, coa_core/settings.py, coa_core/stages/__init__.py,
      coa_core/stages/shared/checkpoints.py, coa_core/stages/shared/graded.py,
      coa_core/stages/shared/members.py, coa_core/stages/shared/params.py,
      coa_core/stages/shared/paths.py, coa_core/stages/shared/pool.py,
      coa_core/stages/shared/runtime.py, coa_core/stages/shared/saved_team.py,
      coa_core/stages/shared/tracking.py, coa_core/stages/xmas_design.py, coa_core/tools,
      coa_core/tracking/outbox.py, coa_core/tracking/traces.py, coa_core/types.py,
    ]

  report:
    cmd: exec python -m coa_core stage report
    params: [seed]
    outs: [reports/index.html]
    metrics: [{metrics/report.json: {cache: false}}]
    deps: [
      params.yaml, artifacts/filter, artifacts/sft, artifacts/rl, artifacts/comas,
      artifacts/comas_audit, artifacts/evaluate, artifacts/xmas_bench, metrics/prepare.json,
      metrics/generate.json, metrics/filter.json, metrics/sft.json, metrics/rl.json,
      metrics/comas.json, metrics/comas_audit.json, metrics/evaluate.json, metrics/xmas_bench.json,
      metrics/xmas_design.json,
      coa_core/__init__.py, coa_core/data/tables.py, coa_core/errors.py, coa_core/processes.py,
      coa_core/report, coa_core/settings.py, coa_core/stages/__init__.py, coa_core/stages/report.py,
      coa_core/stages/shared/checkpoints.py, coa_core/stages/shared/paths.py,
      coa_core/stages/shared/tracking.py, coa_core/tracking/outbox.py, coa_core/tracking/traces.py,
      coa_core/types.py,
    ]

plots:
  - sft_loss: {x: step, y: {artifacts/sft/curve.csv: loss}}
  - rl_reward: {x: step, y: {artifacts/rl/curve.csv: reward}}
  - comas_reward: {x: step, y: {artifacts/comas/curve.csv: [reward/solver, reward/scorer]}}
