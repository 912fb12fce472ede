# An agent for your own database, with no questions to start from: docs/no-questions.md
student: ibm-granite/granite-4.0-350m
teacher: {model: "HuggingFaceTB/SmolLM3-3B:int8", max_repairs: 1, max_tokens: 160}
data:
  splits: {test: 200, dev: 100, sft: 600, rl: 0, comas: 0}
tools:
  python: false
  sql: {databases: data/databases, max_rows: 2}
agent: {max_tool_calls: 3, max_tokens: 200, format: native}
hardware: {dtype: mixed}
sampler: {context_tokens: 4096, cache_tokens: 50000, max_batch: 128}
synthesize: {tasks: 400}
sft: {epochs: 2, batch_size: 8, plans: false, learner: {learning_rate: 3.0e-4}}
rl: {enabled: false}
comas: {enabled: false}
evaluate: {models: [base, plain, sft], plain_tokens: 192}
xmas_bench: {enabled: false}
