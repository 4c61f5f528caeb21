"""Adapts transformers: this package knows where its Llama, Qwen3 and Qwen3 MoE models call each operator."""
