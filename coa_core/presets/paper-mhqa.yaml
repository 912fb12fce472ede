# Chain-of-Agents on multi-hop QA, with the paper's settings, for 8 × 80 GB. It has not been run.
# The paper's teacher is not released, and the number of steps is ours. The learning rate warms up
# over 28.5% of them, as in the released script.
student: Qwen/Qwen2.5-3B-Instruct
teacher: {model: Qwen/Qwen2.5-32B-Instruct, style: chat, max_plans: 3, max_repairs: 2}
generate: {backend: vllm, attempts: 4}
filter: {min_tool_calls: 2}
data:
  splits: {test: 7000, dev: 500, sft: 12000, rl: 150000, comas: 0}
  hub:
    nq: {dataset: RUC-NLPIR/FlashRAG_datasets, subset: nq, use: train}
    hotpotqa: {dataset: RUC-NLPIR/FlashRAG_datasets, subset: hotpotqa, use: train}
    hotpotqa_dev: {dataset: RUC-NLPIR/FlashRAG_datasets, subset: hotpotqa, split: dev, use: test}
tools: {top_k: 3, retrieve_url: "http://127.0.0.1:8000/retrieve", python: false, max_observation_chars: 8000}
agent: {max_tool_calls: 8, max_tokens: 2048}
hardware: {device: cuda}
sandbox: {require_isolation: true}
sampler:
  deterministic: false
  context_tokens: 8192
  cache_tokens: 200000
  max_batch: 256
  rows_per_checkpoint: 4096
sft:
  backend: vllm
  epochs: 4
  batch_size: 128
  max_tokens: 5120
  learner:
    learning_rate: 1.0e-5
    lora_rank: null
    micro_batch_tokens: 8192
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
rl:
  backend: vllm
  reward: correct
  validation: {every: 20}
  advantage: gae
  critic: {learning_rate: 1.0e-5, value_clip: 0.5, gamma: 1.0, lam: 1.0}
  steps: 300
  warmup_steps: 85
  tasks_per_step: 512
  group_size: 1
  drop_uniform: false
  sampling_rounds: 1
  mini_batches: 2
  clip_high: 0.2
  dual_clip: null
  overlong_penalty: false
  kl_weight: 0.001
  learner:
    learning_rate: 1.0e-6
    lora_rank: null
    micro_batch_tokens: 8192
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
evaluate: {backend: vllm, models: [base, teacher, sft, rl]}
comas: {enabled: false}
xmas_bench: {enabled: false}
