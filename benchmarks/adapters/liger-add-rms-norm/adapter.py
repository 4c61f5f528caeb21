from liger_kernel.ops.fused_add_rms_norm import fused_add_rms_norm_forward


def add_rms_norm(x, residual, weight, eps):
    return fused_add_rms_norm_forward(x, residual, weight, eps, offset=0.0, casting_mode="llama")[:2]
