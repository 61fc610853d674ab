"""Quantises a pretrained ResNet-18 with aotc and with onnxruntime, and gives the time, memory and noise of each.

    pip install '.[benchmarks,examples]' huggingface_hub safetensors pillow
    python benchmarks/quantizer.py FOLDER

The samples are random crops of the two photographs that come with scikit-learn, so they say nothing of accuracy.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx

import aot
from aot.harness.onnx_runtime import plain_session

CALIBRATION, HELD_OUT = 128, 32
Run = Callable[[np.ndarray], np.ndarray]


def prepare(folder: Path) -> None:
    import resnet18  # so that PyTorch's memory is no part of the others' processes

    images = resnet18.crops(CALIBRATION + HELD_OUT)
    np.save(folder / "calibration.npy", images[:CALIBRATION])
    np.save(folder / "held_out.npy", images[CALIBRATION:])
    resnet18.export(folder / "model.onnx")


def in_onnxruntime(path: Path) -> Run:
    session = plain_session(onnx.load(path))
    return lambda x: session.run(None, {"x": x})[0]


def with_aotc(folder: Path) -> Callable[[], Run]:
    compiled = aot.compile(
        folder / "model.onnx", target="native", quantize="int8", calibration=folder / "calibration.npy"
    )

    def load() -> Run:
        run = compiled.load()
        return lambda x: next(iter(run({"x": x}).values()))

    return load


def with_onnxruntime(folder: Path) -> Callable[[], Run]:
    from onnxruntime.quantization import CalibrationDataReader, quant_pre_process, quantize_static

    feeds = ({"x": x} for x in np.load(folder / "calibration.npy"))

    class Reader(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    quant_pre_process(folder / "model.onnx", folder / "prepared.onnx", skip_symbolic_shape=True)
    quantize_static(folder / "prepared.onnx", folder / "int8.onnx", Reader(), per_channel=True)
    return lambda: in_onnxruntime(folder / "int8.onnx")


def measure(quantizer: Callable[[Path], Callable[[], Run]], folder: Path) -> str:
    """The time and memory are those of quantising, without loading the result."""
    start = time.process_time()
    load = quantizer(folder)
    seconds, megabytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    images = np.load(folder / "held_out.npy")
    actual, expected = (np.array(list(map(run, images))) for run in (load(), in_onnxruntime(folder / "model.onnx")))
    return f"{seconds:.1f} | {megabytes:,.0f} | {np.sqrt(np.mean((actual - expected) ** 2)) / expected.std():.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the model and the samples")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print("| Quantiser | CPU seconds | Peak memory, MB | Noise |", "|---|--:|--:|--:|", sep="\n")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as alone:
        alone.submit(prepare, folder).result()
        for name, quantizer in {"aotc": with_aotc, "onnxruntime": with_onnxruntime}.items():
            print(f"| {name} | {alone.submit(measure, quantizer, folder).result()} |", flush=True)


if __name__ == "__main__":
    main()
