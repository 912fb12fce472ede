# CoMAS with the paper's settings: an untrained model, no tools, and the paper's judge. It needs
# 8 × 80 GB, and has not been run. The discussion follows a third party's copy of the
# authors' code, with two waves where the paper describes eight rounds. Put your tasks in data/.
student: Qwen/Qwen2.5-3B-Instruct
data:
  splits: {test: 3500, dev: 300, sft: 0, rl: 0, comas: 2000}
  files:
    train: {path: data/train.jsonl, use: train}
    held_out: {path: data/test.jsonl, use: test}
tools: {wiki: false, python: false}
agent: {max_tokens: 4096}
hardware: {device: cuda}
sandbox: {require_isolation: true}
sampler:
  deterministic: false
  context_tokens: 32768
  cache_tokens: 200000
  max_batch: 256
  rows_per_checkpoint: 4096
generate: {enabled: false}
sft: {enabled: false}
rl: {enabled: false}
comas:
  warmup_steps: 0
  backend: vllm
  agents: 4
  audit_tasks: null
  reward: peer
  normalise_by: agent
  steps: 31
  questions_per_step: 64
  discussions: 4
  discussion:
    protocol: waves
    rounds: 2
    evaluations: 1
    history: 2
    evaluator_history: false
    balanced_reviewers: true
    max_tokens: 4096
  mask_truncated: true
  kl_weight: 0.0
  learner:
    learning_rate: 1.0e-6
    lora_rank: null
    micro_batch_tokens: 32768
    gradient_checkpointing: true
    processes: 8
    strategy: fsdp2
evaluate: {backend: vllm, models: [base, comas], ways: {models: [base, comas], max_tokens: 2048}}
xmas_bench: {enabled: false}
