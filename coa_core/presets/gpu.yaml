# A starting point for 1 × 80 GB with vLLM and bubblewrap. It is validated, and has not been run.
student: Qwen/Qwen2.5-3B-Instruct
teacher:
  model: Qwen/Qwen2.5-7B-Instruct
  style: chat
  max_plans: 3
data:
  splits: {test: 500, dev: 300, sft: 1500, rl: 1200, comas: 500}
tools: {top_k: 3, max_observation_chars: 8000}
sandbox: {require_isolation: true}
agent: {max_tool_calls: 8, max_tokens: 2048}
hardware: {device: cuda}
sampler:
  deterministic: false
  context_tokens: 8192
  cache_tokens: 200000
  max_batch: 256
  rows_per_checkpoint: 4096
generate: {backend: vllm, attempts: 2}
sft:
  backend: vllm
  batch_size: 16
  learner: {learning_rate: 2.0e-4, micro_batch_tokens: 8192, gradient_checkpointing: true}
rl:
  backend: vllm
  steps: 50
  warmup_steps: 3
  validation: {every: 10}
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 4
  learner: {learning_rate: 1.0e-5, micro_batch_tokens: 8192, gradient_checkpointing: true}
comas:
  backend: vllm
  audit_tasks: null
  steps: 15
  questions_per_step: 32
  learner: {learning_rate: 1.0e-5, micro_batch_tokens: 8192, gradient_checkpointing: true}
evaluate: {backend: vllm}
xmas:
  pool: {small: Qwen/Qwen2.5-3B-Instruct, large: Qwen/Qwen2.5-7B-Instruct, agent: comas}
  with_tools: [large]
  max_tokens: 1024
xmas_bench: {backend: vllm, items_per_cell: 60, max_roles: 3}
xmas_design:
  backend: vllm
  questions: 200
  teams: [proto, debate, agentverse, dylan]
  approaches: 4
  cycles: 3
