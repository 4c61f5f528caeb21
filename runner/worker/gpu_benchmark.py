"""Measures the GPU's bandwidth and FLOP/s in a child process, because the worker must not use CUDA before it forks."""

import logging
import multiprocessing
from multiprocessing.connection import Connection

import torch

from kernels.gpu_info import GpuInfo, Measurement
from runner.child import roofline
from runner.system.lifetime import die_with_parent

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60


def with_measurement(gpu: GpuInfo) -> GpuInfo:
    """Return `gpu` with its measured rates, or unchanged if the measurement fails."""
    answers, answer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=[answer])
    child.start()
    answer.close()
    try:
        found = answers.recv() if answers.poll(_TIMEOUT_SECONDS) else f"no answer in {_TIMEOUT_SECONDS} s"
    except EOFError:
        found = "its process ended"
    finally:
        child.kill()
        child.join()
        answers.close()
    if isinstance(found, Measurement):
        return gpu.model_copy(update={"measured": found})
    logger.warning("The bandwidth and FLOP/s of the %s could not be measured: %s", gpu.name, found)
    return gpu


def _measure(answer: Connection) -> None:
    die_with_parent()
    try:
        properties = torch.cuda.get_device_properties(0)
        line = roofline.measure("cuda", torch.bfloat16 if properties.major >= 8 else torch.float16)
        rates = line.model_dump(include={"bytes_per_second", "flops_per_second"})
        answer.send(Measurement(**rates, cache_bytes=properties.L2_cache_size))
    except Exception as error:
        answer.send(repr(error))
