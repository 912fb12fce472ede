# Chain-of-Agents on code and math, with the paper's settings, for 8 × 80 GB. It has not been run.
# The paper's teacher is not released, and the number of steps is ours. As in the released
# script, the reward has no format factor and no over-length penalty. Put your tasks in data/.
student: Qwen/Qwen2.5-Coder-7B-Instruct
teacher: {model: Qwen/Qwen2.5-32B-Instruct, style: chat, max_plans: 3, max_steps: 6, max_repairs: 2, max_tokens: 4096}
generate: {backend: vllm, attempts: 4}
data:
  splits: {test: 1000, dev: 200, sft: 60000, rl: 40000, comas: 0}
  files:
    math: {path: data/math_train.parquet, use: train}
    code: {path: data/code_train.parquet, use: train}
    held_out: {path: data/test.parquet, use: test}
tools: {wiki: false}
agent: {max_tool_calls: 8, max_tokens: 28672}
hardware: {device: cuda}
sandbox: {require_isolation: true}
sampler:
  deterministic: false
  context_tokens: 32768
  cache_tokens: 200000
  max_batch: 256
  rows_per_checkpoint: 4096
sft:
  backend: vllm
  epochs: 2
  batch_size: 128
  max_tokens: 32768
  learner:
    learning_rate: 3.0e-5
    lora_rank: null
    micro_batch_tokens: 32768
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
rl:
  warmup_steps: 0
  backend: vllm
  reward: correct
  selection: {with_policy: {samples: 16, min_pass_rate: 0.05, max_pass_rate: 0.95}}
  validation: {every: 10}
  steps: 150
  tasks_per_step: 256
  group_size: 8
  sampling_rounds: 10
  mini_batches: 8
  dual_clip: 3.0
  overlong_penalty: false
  learner:
    learning_rate: 1.0e-6
    lora_rank: null
    micro_batch_tokens: 32768
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
evaluate: {backend: vllm, models: [base, teacher, sft, rl], max_tool_calls: 12}
comas: {enabled: false}
xmas_bench: {enabled: false}
