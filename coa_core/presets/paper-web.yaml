# Chain-of-Agents on the web, with the paper's settings, for 8 × 80 GB. It has not been run.
# The paper's teacher is not released, and the number of steps is ours. Put your questions in
# data/, serve the judge, and set SERPER_API_KEY.
student: Qwen/Qwen2.5-7B-Instruct
teacher: {model: Qwen/Qwen2.5-32B-Instruct, style: chat, max_plans: 3, max_steps: 12, max_repairs: 2, max_tokens: 1024}
generate: {backend: vllm, attempts: 4}
filter: {min_tool_calls: 2}
judge: {url: "http://127.0.0.1:8001/v1", model: Qwen/Qwen2.5-72B-Instruct}
data:
  splits: {test: 1000, dev: 200, sft: 10000, rl: 10000, comas: 0}
  files:
    train: {path: data/web_train.jsonl, use: train, kind: judged}
    held_out: {path: data/web_test.jsonl, use: test, kind: judged}
tools:
  wiki: false
  python: false
  web: {provider: serper}
  summariser: {url: "http://127.0.0.1:8001/v1", model: Qwen/Qwen2.5-72B-Instruct}
  max_observation_chars: 8000
agent: {max_tool_calls: 25, max_tokens: 16384}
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
  epochs: 4
  batch_size: 128
  max_tokens: 32768
  learner:
    learning_rate: 1.4e-5
    lora_rank: null
    micro_batch_tokens: 32768
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
rl:
  warmup_steps: 0
  backend: vllm
  reward: judge
  selection: {without_tools: {samples: 32, max_pass_rate: 0.3}}
  validation: {every: 10}
  steps: 150
  tasks_per_step: 64
  group_size: 8
  sampling_rounds: 10
  mini_batches: 1
  dual_clip: 10.0
  overlong_penalty: false
  learner:
    learning_rate: 1.0e-6
    lora_rank: null
    micro_batch_tokens: 32768
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
evaluate:
  backend: vllm
  models: [base, teacher, sft, rl]
  max_tool_calls: 36
  scaling: {samples: 3, selector: {url: "http://127.0.0.1:8001/v1", model: Qwen/Qwen2.5-72B-Instruct}}
comas: {enabled: false}
xmas_bench: {enabled: false}
