"""Times `--target wasm32` beside onnxruntime-web, on one thread of Node.js.

    npm install --prefix FOLDER onnxruntime-web
    python benchmarks/web.py MODELS --packages FOLDER

The two take turns in one process, and each figure is the engine's fastest turn, in CPU time.
"""

import argparse
import json
import statistics
from pathlib import Path

import engines
import onnx

from aot.harness.arguments import Arguments
from aot.harness.build import Build, Workspace
from aot.harness.toolchains import run_tool

SOURCES = Path(__file__).with_name("web").resolve()


def race(subject: engines.Subject, packages: Path, turns: int) -> dict[str, float]:
    """Microseconds for one run, by engine."""
    compilation, inputs = engines.verified(subject, "wasm32")
    workspace, arguments = Workspace(compilation, Build()), Arguments(compilation)
    arguments.put_inputs(inputs)
    arguments.image.tofile(workspace.folder / "image.bin")
    model = workspace.compile("model.o", "-c")
    module = workspace.program(str(SOURCES / "model.c"), model, arguments.binding(), "-mexec-model=reactor")
    onnx.save(subject.with_known_shapes(), workspace.folder / "peer.onnx")
    feeds = [
        {"name": name, "type": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}
        for name, array in subject.inputs.items()
    ]
    settings = {"module": str(module), "packages": str(packages.resolve()), "turns": turns, "inputs": feeds}
    (workspace.folder / "race.json").write_text(json.dumps(settings))
    return json.loads(run_tool(["node", "--no-liftoff", SOURCES / "race.mjs"], workspace.folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of *.onnx or */model.onnx")
    parser.add_argument("--packages", type=Path, required=True, help="the folder that holds node_modules")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--most", type=float, help="fail if a model's ratio is above this")
    parser.add_argument("--mean", type=float, help="fail if the geometric mean of the ratios is above this")
    arguments = parser.parse_args()
    if not (models := engines.find_models(arguments.models)):
        parser.error("found no model")

    print("| Model | aotc | onnxruntime-web | Ratio |", "|---|--:|--:|--:|", sep="\n")
    ratios = []
    for subject in map(engines.Subject.read, models):
        times = race(subject, arguments.packages, arguments.turns)
        ratios.append(times["aotc"] / times["onnxruntime"])
        print(f"| {subject.name} | {times['aotc']:,.1f} | {times['onnxruntime']:,.1f} | {ratios[-1]:.2f} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"| geometric mean | | | {mean:.2f} |")
    for what, ratio, limit in (("largest", max(ratios), arguments.most), ("mean", mean, arguments.mean)):
        if limit is not None and ratio > limit:
            raise SystemExit(f"the {what} ratio is {ratio:.2f}, above {limit}")


if __name__ == "__main__":
    main()
