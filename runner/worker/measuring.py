"""What the runner's card reaches. A child measures it, because the worker must not touch CUDA before it forks."""

import logging
import multiprocessing
from multiprocessing.connection import Connection

import torch

from kernels.cards import Card, Measurement
from runner.child import roofline
from runner.system.lifetime import die_with_parent

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60


def measured(card: Card) -> Card:
    """If the measurement fails, the card as it was given."""
    answers, answer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=[answer])
    child.start()
    answer.close()
    try:
        found = answers.recv() if answers.poll(_PATIENCE_SECONDS) else f"no answer in {_PATIENCE_SECONDS} s"
    except EOFError:
        found = "its process ended"
    finally:
        child.kill()
        child.join()
        answers.close()
    if isinstance(found, Measurement):
        return card.model_copy(update={"measured": found})
    logger.warning("The bandwidth and FLOP/s of the %s could not be measured: %s", card.name, found)
    return card


def _measure(answer: Connection) -> None:
    die_with_parent()
    try:
        properties = torch.cuda.get_device_properties(0)
        line = roofline.measure("cuda", torch.bfloat16 if properties.major >= 8 else torch.float16)
        rates = line.model_dump(include={"bytes_per_second", "flops_per_second"})
        answer.send(Measurement(**rates, cache_bytes=properties.L2_cache_size))
    except Exception as error:
        answer.send(repr(error))
