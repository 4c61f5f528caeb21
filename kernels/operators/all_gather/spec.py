from kernels.families.collective_spec import MOVES, collective
from kernels.spec import NamePattern

SPEC = collective(
    "all_gather",
    "Every rank gets all the ranks' rows.",
    "R · T",
    "y = the ranks' x, end to end in the order of their ranks",
    families=("collective",),
    share=lambda tokens, ranks: max(1, tokens // ranks),
    adds=False,
    transport=MOVES,
    kernel_names=NamePattern(r"all_?gather", order=40),
)
