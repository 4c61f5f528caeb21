- title: Compiled native GELU with the tanh approximation on ROCm
  link: https://github.com/vllm-project/vllm/pull/29244
  project: vLLM
  date: 2025-11-22
  outcome: reverted
  operator: gelu_mul
  model: Gemma 3
  hypothesis: >-
    GELU and multiply was left to torch.compile, using PyTorch's tanh approximation, which is faster than the exact
    form.
  cause: wrong
  conclusion: >-
    On ROCm the compiled tanh form made Gemma 3 and StarCoder2 produce garbage. As a stopgap the native path fell back
    to exact GELU; the custom gelu_tanh_and_mul kernel was not affected.
  retry_when: >-
    The fault in compiling tanh GELU on ROCm is found and fixed.

- title: Fused GLU kernel that multiplies in fp32 before rounding
  link: https://github.com/EricLBuehler/mistral.rs/pull/1867
  project: mistral.rs
  date: 2026-02-05
  outcome: wrong
  operator: gelu_mul
  also: [silu_mul]
  model: Gemma 3 4B
  dtype: bfloat16
  hypothesis: >-
    A fused gated activation for CUDA and Metal kept the activation in fp32 and multiplied it by the up projection
    before casting down.
  cause: in_the_model
  conclusion: >-
    The unfused path rounds the activation to the model's type before the multiplication, and the thread attributes the
    model's divergence to this difference adding up over the layers. The same fix corrected which GELU, erf or tanh,
    each activation name selects.
  retry_when: >-
    The fused kernel rounds where the reference does, and uses the same form of GELU.
