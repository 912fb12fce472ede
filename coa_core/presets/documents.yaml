# An agent for your own documents, with no questions to start from: docs/no-questions.md
student: ibm-granite/granite-4.0-350m
teacher: {model: "HuggingFaceTB/SmolLM3-3B:int8", style: chat, max_plans: 1, max_steps: 4, max_tokens: 224}
data:
  splits: {test: 200, dev: 100, sft: 600, rl: 0, comas: 0}
  files:
    documents: {path: data/documents, use: corpus}
tools: {python: false, top_k: 2, max_observation_chars: 2400}
agent: {max_tool_calls: 4, max_tokens: 320, format: native}
hardware: {dtype: mixed}
sampler: {context_tokens: 6144, cache_tokens: 60000, max_batch: 64}
synthesize: {tasks: 200}
sft: {epochs: 2, batch_size: 4, closing_review: false, learner: {learning_rate: 3.0e-4}}
rl: {enabled: false}
comas: {enabled: false}
evaluate: {models: [base, plain, sft], plain_tokens: 64}
xmas_bench: {enabled: false}
