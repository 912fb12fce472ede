# X-MAS alone. Name your models in xmas.pool, and your task files in data.files: docs/xmas.md
teacher: {style: completion, max_steps: 4, max_tokens: 80}
data:
  splits: {test: 30, dev: 30, sft: 0, rl: 0, comas: 0}
generate: {enabled: false}
sft: {enabled: false}
rl: {enabled: false}
comas: {enabled: false}
evaluate: {models: []}
xmas:
  pool:
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct
  helpers: [small, large]
xmas_bench: {items_per_cell: 30}
xmas_design:
  questions: 30
  teams: [proto, debate, agentverse, dylan]
  pool_sizes: true
  approaches: 4
  cycles: 3
