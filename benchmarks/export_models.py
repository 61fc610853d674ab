"""Exports PyTorch networks with seeded weights, each as a folder with model.onnx and a test_data_set_0.

    pip install '.[examples]' huggingface_hub
    python benchmarks/export_models.py FOLDER [NAME ...]

The small networks go through both of PyTorch's exporters. MiniLM is downloaded. onnxruntime gives the outputs.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import onnx
import torch
from architectures import LARGE, SMALL
from onnx import numpy_helper

from aot.harness.onnx_runtime import plain_session

MINILM = {"minilm": "onnx/model.onnx", "minilm_int8": "onnx/model_quantized.onnx"}


def write_test_data(folder, inputs):
    session = plain_session(onnx.load(folder / "model.onnx"))
    feeds = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    results = {port.name: array for port, array in zip(session.get_outputs(), session.run(None, feeds), strict=True)}
    (folder / "test_data_set_0").mkdir(exist_ok=True)
    for role, arrays in (("input", feeds), ("output", results)):
        for position, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), folder / "test_data_set_0" / f"{role}_{position}.pb")


def calibrate(network, inputs):
    """Gives batch normalisation the statistics of its inputs, so that deep untrained networks stay in range."""
    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.normal_(module.bias, 0.2, 0.2)
    with torch.no_grad():
        network.train()(*inputs)
    network.eval()


def export(architecture, folder, *, dynamo):
    torch.manual_seed(0)
    network, inputs = architecture()
    calibrate(network, inputs)
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"input{position}" for position in range(len(inputs))]
    options = {"external_data": False, "verbose": False} if dynamo else {"opset_version": 17}
    torch.onnx.export(network, tuple(inputs), folder / "model.onnx", input_names=names, dynamo=dynamo, **options)
    write_test_data(folder, [tensor.numpy() for tensor in inputs])


def fetch_minilm(file, folder, tokens=128, used=100):
    from huggingface_hub import hf_hub_download

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), folder / "model.onnx")
    mask = (np.arange(tokens)[None] < used).astype(np.int64)
    write_test_data(folder, [np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask, mask, mask * 0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    arguments = parser.parse_args()
    architectures = {architecture.__name__: architecture for architecture in (*LARGE, *SMALL)}
    known = [*architectures, *MINILM]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}. The models are {', '.join(known)}")
    for name in arguments.names or known:
        if name in MINILM:
            fetch_minilm(MINILM[name], arguments.folder / name)
        elif architectures[name] in LARGE:
            export(architectures[name], arguments.folder / name, dynamo=False)
        else:
            export(architectures[name], arguments.folder / f"{name}_legacy", dynamo=False)
            export(architectures[name], arguments.folder / f"{name}_dynamo", dynamo=True)
        print(name, flush=True)


if __name__ == "__main__":
    main()
