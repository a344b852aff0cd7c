"""Which GPUs, and how much of each, go to the models that are loaded side by side."""

from collections.abc import Sequence
from typing import NamedTuple

from evenhand import ConfigError

GIB = 2**30
USUAL_SHARE = 0.92
"""What vLLM takes of a GPU that it has to itself."""
WORKING_BYTES = 2 * GIB
"""The least that a model is taken to need beside its weights."""


class Tenant(NamedTuple):
    """A model that needs memory on GPUs."""

    title: str
    weight_bytes: int
    gpus: int = 1
    share: float | None = None
    """The share of each GPU that its table asks for, if any."""
    pinned: tuple[int, ...] = ()
    """The GPUs that its table names."""

    def need(self, memory: int) -> float:
        """The share that it needs of a GPU with this many bytes."""
        return self.share or (self.weight_bytes / self.gpus + WORKING_BYTES) / memory


class Room(NamedTuple):
    gpus: list[int]
    share: float


def share_out(
    groups: Sequence[Sequence[Tenant]], memories: Sequence[int], ours: float = 1
) -> list[Room]:
    """A room for each group, whose models take turns in it. This process has `ours` of each GPU.

    The largest go first, each to the emptiest GPUs. What is left of a GPU is split evenly.
    """

    def need(group: int, gpu: int) -> float:
        return max(tenant.need(memories[gpu]) for tenant in groups[group])

    def grows(group: int) -> bool:
        return any(tenant.share is None for tenant in groups[group])

    def pinned(group: int) -> list[int]:
        return list(dict.fromkeys(gpu for tenant in groups[group] for gpu in tenant.pinned))

    on: list[list[int]] = [[] for _ in memories]
    chosen: dict[int, list[int]] = {}
    for group in sorted(range(len(groups)), key=lambda n: (not pinned(n), -need(n, 0))):
        widest = max(groups[group], key=lambda tenant: tenant.gpus)
        named = pinned(group)
        if (wanted := max(widest.gpus, max(named, default=0) + 1)) > len(memories):
            raise ConfigError(f"{widest.title} needs {wanted} GPUs, and has only {len(memories)}")
        others = [gpu for gpu in range(len(memories)) if gpu not in named]
        others.sort(key=lambda gpu: sum(need(other, gpu) for other in on[gpu]) + need(group, gpu))
        chosen[group] = [*named, *others][: max(widest.gpus, len(named))]
        for gpu in chosen[group]:
            on[gpu].append(group)

    def share(group: int, gpu: int) -> float:
        growing = sum(map(grows, on[gpu]))
        usable = ours * (USUAL_SHARE if growing else 1)
        spare = usable - sum(need(other, gpu) for other in on[gpu])
        # Whether a model fits a whole GPU is left to its engine, which knows better.
        if spare < -1e-9 and (len(on[gpu]) > 1 or ours < 1):
            tenants = [max(groups[n], key=lambda one: one.need(memories[gpu])) for n in on[gpu]]
            raise _crowded(tenants, gpu, memories[gpu], usable)
        return need(group, gpu) + (spare / growing if grows(group) else 0)

    return [Room(chosen[n], min(share(n, gpu) for gpu in chosen[n])) for n in range(len(groups))]


def _crowded(tenants: Sequence[Tenant], gpu: int, memory: int, usable: float) -> ConfigError:
    needs = " and ".join(f"{t.title} ({t.need(memory) * memory / GIB:.1f} GiB)" for t in tenants)
    return ConfigError(
        f"GPU {gpu} has {usable * memory / GIB:.1f} GiB for this process, too little for {needs}. "
        "Use more GPUs, fewer workers or a quantized model, or set each gpu_memory_utilization."
    )
