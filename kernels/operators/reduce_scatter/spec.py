from kernels.families.collective_spec import GATHERS, MOVES, collective
from kernels.spec import NamePattern
from kernels.targets import RANKS

SPEC = collective(
    "reduce_scatter",
    "Each rank gets its share of the rows of the sum.",
    "T / R",
    "y = the sum of x over the R ranks; rank r keeps the r-th part of the rows",
    families=("collective",),
    share=lambda tokens, ranks: tokens,
    tokens_step=RANKS,
    transport=MOVES + GATHERS,
    kernel_names=NamePattern(r"reduce_?scatter", order=20),
)
