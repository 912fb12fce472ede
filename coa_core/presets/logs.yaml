# Granite 4.0 350M learns from the logs of another agent, and is scored by its agreement with it: docs/logs.md
student: ibm-granite/granite-4.0-350m
teacher: null
data:
  splits: {test: 500, dev: 100, sft: 0, rl: 0, comas: 0}
  files:
    logs: {path: data/logs, use: trajectories}
tools: {wiki: false, python: false}
agent: {max_tokens: 512, format: native}
hardware: {dtype: mixed}
sampler: {context_tokens: 8192, cache_tokens: 60000, max_batch: 64}
generate: {enabled: false}
sft: {epochs: 2, batch_size: 4, max_tokens: 8192, learner: {learning_rate: 3.0e-4}}
rl: {enabled: false}
comas: {enabled: false}
evaluate: {models: [base, sft]}
xmas_bench: {enabled: false}
