"""Follows names from an adapter to the kernels that it may launch, to find the files that a reviewer should read."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from runner.source.modules import Module, Modules

_KERNEL_DECORATORS = ("jit", "prim_func", "kernel")
_MOST_CALLS_DEEP = 8
"""The search ends this far from the adapter or from a kernel. An engine's helpers would lead to all of the engine."""

Definition = tuple[Module, str]


def modules_called(adapters: Iterable[Module], modules: Modules) -> set[Module]:
    """Return the modules that define what the adapters use, or lie on the way from there to a kernel."""
    direct = {found for each in adapters for found in _used_by(each.parse(), each, modules)}
    callers: dict[Definition, set[Definition]] = defaultdict(set)
    queue, kernels = [(each, 0) for each in direct], list[Definition]()
    seen = set(direct)
    for (module, name), depth in queue:
        nodes = module.definitions[name]
        if any(map(_is_kernel, nodes)):
            kernels.append((module, name))
            depth = 0
        for used in (each for node in nodes for each in _used_by(node, module, modules) if depth < _MOST_CALLS_DEEP):
            callers[used].add((module, name))
            if used not in seen:
                seen.add(used)
                queue.append((used, depth + 1))
    on_the_way = set(kernels)
    for each in kernels:
        kernels += (new := callers[each] - on_the_way)
        on_the_way |= new
    return {module for module, _ in direct | on_the_way}


def _is_kernel(node: ast.AST) -> bool:
    decorators = (each.func if isinstance(each, ast.Call) else each for each in getattr(node, "decorator_list", ()))
    return any(ast.unparse(each).rpartition(".")[2] in _KERNEL_DECORATORS for each in decorators)


def _used_by(node: ast.AST, module: Module, modules: Modules) -> Iterator[Definition]:
    for path in set(_dotted_names(node)):
        yield from resolve(module, path, modules)


def _dotted_names(node: ast.AST) -> Iterator[tuple[str, ...]]:
    """Yield each name with the attributes that are taken of it. Annotations call nothing, and are left out."""
    path, start = list[str](), node
    while isinstance(start, ast.Attribute):
        path, start = [start.attr, *path], start.value
    if isinstance(start, ast.Name):
        yield (start.id, *path)
    elif isinstance(start, ast.alias):  # An adapter's entry may be an imported function itself.
        yield (start.asname or start.name,)
    else:
        annotations = [getattr(start, field, None) for field in ("annotation", "returns")]
        for child in ast.iter_child_nodes(start):
            if child not in annotations:
                yield from _dotted_names(child)


def resolve(
    module: Module, path: tuple[str, ...], modules: Modules, via: frozenset[object] = frozenset()
) -> Iterator[Definition]:
    """Find what a dotted name in a module stands for, through any number of modules that import and export it."""
    name, *attributes = path
    if name in module.definitions:
        yield module, name
    if (module, name) in via:
        return
    for bound, meaning, _ in module.imports:
        if bound in (name, "*"):
            parts = [*meaning.replace("*", name).split("."), *attributes]
            for owner in modules.along(".".join(parts)):
                if rest := tuple(parts[owner.name.count(".") + 1 :]):
                    yield from resolve(owner, rest, modules, via | {(module, name)})
