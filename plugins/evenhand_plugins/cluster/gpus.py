"""How many of a cluster's GPUs each worker gets."""

import math

from evenhand import ConfigError, Experiment


def gpus_for_each(experiment: Experiment, workers: int, found: int) -> float:
    """What a worker's models need. If none were booked, every worker would take the first GPU."""
    models = (model for _, model in experiment.models())
    widest = max(models, key=lambda model: model.gpus_wanted)
    if not (found and (wanted := widest.gpus_wanted)):
        return 0
    if workers * wanted <= found:
        return wanted
    if wanted > 1:
        raise ConfigError(
            f"executor: {widest.title} needs {wanted} GPUs in each of {workers} workers, and the "
            f"cluster has {found}. Lower `workers`."
        )
    # Ray counts in ten-thousandths, and a worker's fraction must fit on a single GPU.
    return math.floor(10_000 / math.ceil(workers / found)) / 10_000
