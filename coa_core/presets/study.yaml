# The small models and the built-in world, at sizes that give useful intervals: docs/results.md
data:
  splits: {test: 300, dev: 200, sft: 240, rl: 1000, comas: 400}
agent: {max_tool_calls: 6, max_tokens: 288}
sampler: {cache_tokens: 50000, max_batch: 128}
generate: {attempts: 2}
rl:
  steps: 30
  warmup_steps: 2
  tasks_per_step: 16
  group_size: 8
  mini_batches: 2
  skip_certain: 0.99
  validation: {every: 10, tasks: 100}
  learner: {learning_rate: 5.0e-5}
