"""Holds published models of text and speech to onnxruntime, with one build of each file for all its sizes.

    python benchmarks/published.py FOLDER [NAME ...]

What FOLDER lacks is downloaded or exported, which needs `pip install huggingface_hub optimum-onnx`.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import aot

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

DOWNLOADS = {
    "minilm.onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper.onnx": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
EXPORTS = {
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
MINILM = {"dims": {"sequence_length": (1, 512)}}
DISTILGPT2 = {
    "dims": {
        "sequence_length": (1, 1024),
        "past_sequence_length": (0, 1024),
        "past_sequence_length + sequence_length": (1, 1024),
    },
    "states": {"present.*": "past_key_values.*"},
}
GPT2_PROMPT = [464, 3139, 286, 4881, 318]
"""The capital of France is"""
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
"""Transcribe English, without timestamps."""
TOKENS = 20
TOLERANCE = 1e-3
"""Of the largest magnitude in an output."""


def fetched(folder: Path, name: str) -> Path:
    path = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists() and name in DOWNLOADS:
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(*DOWNLOADS[name]), path)
    elif not path.exists():
        model, task = EXPORTS[name]
        subprocess.run([sys.executable, "-m", "optimum.exporters.onnx", "-m", model, "--task", task, path], check=True)
    return path


def session_of(path: Path):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, settings)


def peer(path: Path):
    """onnxruntime, called as a built model is."""
    session = session_of(path)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def built(path: Path, **options):
    return aot.compile(path, target="native", **options).load()


def compare(what: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    if ours.shape != theirs.shape:
        raise SystemExit(f"{what}: the shape is {ours.shape}, and should be {theirs.shape}")
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"{what}: {list(ours.shape)}, off by {error:.1e} of the largest value", flush=True)
    if not error <= TOLERANCE:
        raise SystemExit(f"{what} differs from onnxruntime")


def compare_texts(what: str, ours: list[np.ndarray], theirs: list[np.ndarray]) -> None:
    """Each is the scores of one greedy step after another."""
    tokens = np.argmax(ours, -1)
    if not np.array_equal(tokens, np.argmax(theirs, -1)):
        raise SystemExit(f"{what} gives other tokens than onnxruntime")
    compare(f"{what}, the same tokens {tokens.tolist()}", np.array(ours), np.array(theirs))


def sentence(length: int) -> dict[str, np.ndarray]:
    tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}


def minilm(folder: Path) -> None:
    path = fetched(folder, "minilm.onnx")
    runs = built(path, **MINILM), peer(path)
    for length in (1, 8, 67, 512, 3):
        compare(f"minilm, {length} tokens", *(run(sentence(length))["last_hidden_state"] for run in runs))


def gpt2_inputs(tokens: list[int], past: int) -> dict[str, np.ndarray]:
    mask, positions = np.ones((1, past + len(tokens)), np.int64), np.arange(past, past + len(tokens))[None]
    return {"input_ids": np.int64([tokens]), "attention_mask": mask, "position_ids": positions}


def as_past(outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.replace("present", "past_key_values"): x for name, x in outputs.items() if name != "logits"}


def empty_gpt2_past() -> dict[str, np.ndarray]:
    names = (f"past_key_values.{layer}.{kind}" for layer in range(6) for kind in ("key", "value"))
    return dict.fromkeys(names, np.zeros((1, 12, 0, 64), np.float32))


def distilgpt2(folder: Path) -> None:
    def generate(run, past):
        tokens, length, scores = GPT2_PROMPT, 0, []
        for _ in range(TOKENS):
            outputs = run(gpt2_inputs(tokens, length) | past)
            scores.append(outputs["logits"][0, -1])
            tokens, length, past = [int(scores[-1].argmax())], length + len(tokens), as_past(outputs)
        return scores

    path = fetched(folder, "distilgpt2") / "model.onnx"
    compare_texts("distilgpt2", generate(built(path, **DISTILGPT2), {}), generate(peer(path), empty_gpt2_past()))


def whisper(folder: Path) -> None:
    def generate(encoder, first, later):
        features = np.random.default_rng(0).normal(-0.3, 0.4, (1, 80, 3000)).astype(np.float32)
        heard = encoder({"input_features": features})["last_hidden_state"]
        outputs = first({"input_ids": np.int64([WHISPER_PROMPT]), "encoder_hidden_states": heard})
        past, scores = as_past(outputs), [outputs["logits"][0, -1]]
        while len(scores) < TOKENS:
            outputs = later({"input_ids": np.int64([[scores[-1].argmax()]])} | past)
            past |= as_past(outputs)
            scores.append(outputs["logits"][0, -1])
        return scores

    fixed = {"encoder_sequence_length": 1500}
    dims = {
        "encoder_model": {},
        "decoder_model": fixed | {"decoder_sequence_length": (1, 448)},
        "decoder_with_past_model": fixed | {"decoder_sequence_length": 1, "past_decoder_sequence_length": (1, 447)},
    }
    paths = {name: fetched(folder, "whisper-tiny") / f"{name}.onnx" for name in dims}
    ours = generate(*(built(paths[name], dims=dims[name]) for name in dims))
    compare_texts("whisper-tiny", ours, generate(*map(peer, paths.values())))


def piper(folder: Path) -> None:
    path = fetched(folder, "piper.onnx")
    runs = built(path, dims={"phonemes": (1, 256)}, max_extent=1024), peer(path)
    for length in (5, 61, 1):
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length))
        inputs = {"input": phonemes, "input_lengths": np.int64([length]), "scales": np.float32([0, 1, 0])}
        compare(f"piper, {length} phonemes", *(run(inputs)["output"] for run in runs))


def main() -> None:
    checks = {check.__name__: check for check in (minilm, distilgpt2, whisper, piper)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(checks)}; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(checks):
        parser.error(f"there is no model {unknown.pop()!r}")
    for name in arguments.names or checks:
        checks[name](arguments.folder)


if __name__ == "__main__":
    main()
