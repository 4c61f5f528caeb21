from kernels.families.collective_spec import GATHERS, MOVES, collective
from kernels.spec import NamePattern

SPEC = collective(
    "all_reduce",
    "Every rank gets the sum of all the ranks' tensors.",
    "T",
    "y = the sum of x over the R ranks",
    reference_source=("reference", "_agreement"),
    families=("collective",),
    share=lambda tokens, ranks: tokens,
    transport=MOVES + GATHERS,
    kernel_names=NamePattern(r"all_?reduce|cross_device_reduce", order=30),
)
