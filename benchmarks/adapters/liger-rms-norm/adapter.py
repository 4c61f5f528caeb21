from liger_kernel.ops.rms_norm import rms_norm_forward


def rms_norm(x, weight, eps):
    return rms_norm_forward(x, weight, eps, offset=0.0, casting_mode="llama", row_mode=None)[0]
