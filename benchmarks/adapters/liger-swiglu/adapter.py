from liger_kernel.ops.swiglu import swiglu_forward


def silu_mul(gate, up):
    return swiglu_forward(gate, up)[2]
