"""Lists the languages that a kernel may be written in, and what the ladder can do with each."""

from dataclasses import dataclass

from kernels import diffs

CPP_UNITS = (".cpp", ".cc", ".cxx")
"""C++ files that are compiled on their own."""
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".tcc", ".txx", ".def")
"""C, C++ and CUDA files that other files include."""
NATIVE = (".c", ".cu", *CPP_UNITS, *HEADERS, ".ptx")
SUFFIXES = (".py", *NATIVE, ".toml", ".json", ".jsonl", ".md", ".txt", *diffs.SUFFIXES)
"""The suffixes of the files that a submission may hold."""


@dataclass(frozen=True)
class Language:
    label: str
    on_cpu: bool = False
    """Set if a CPU can run the language."""
    on_gpu: bool = True
    can_intercept: bool = False
    """Set if each launch passes through a hook that can keep it from running. On a GPU, CUPTI sees the others."""

    package: str = ""
    """The module that a runner needs for this language, if Headroom does not install it."""
    decorators: tuple[str, ...] = ()
    """The decorators that make a Python function a kernel, without their modules' names."""
    launched_as: str = ""
    """A pattern for the name that the device knows such a function by."""

    @property
    def waiting_message(self) -> str:
        if self.package:
            return f"Waits for a GPU runner that offers {self.label}."
        return f"Waits for a GPU runner: {self.label} runs nowhere else."


LANGUAGES = {
    "triton": Language("Triton", on_cpu=True, can_intercept=True),
    "cuda": Language("CUDA C++"),
    "ptx": Language("PTX"),
    "c": Language("C", on_cpu=True, on_gpu=False, can_intercept=True),
    "cpp": Language("C++", on_cpu=True, on_gpu=False),
    "tilelang": Language(
        "TileLang", package="tilelang", decorators=("prim_func", "jit"), launched_as=r"{name}_kernel(_\d+)?"
    ),
    "cute": Language("CuTe DSL", package="cutlass", decorators=("kernel",), launched_as=r"kernel_cutlass_{name}_\w*"),
}
