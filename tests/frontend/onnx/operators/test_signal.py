import numpy as np
import pytest

from aot import CompileError
from tests.models import assert_same, check, random, run_compiled, run_reference, single


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z, dtype):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)


@pytest.mark.parametrize(("size", "dtype"), [(1, "f"), (2, "f"), (13, "f"), (512, "f"), (2 * 4 * 9 * 5, "d")])
def test_the_fft_kernel(size, dtype):
    x, tolerance = random(3, size, 2, dtype=dtype), np.finfo(dtype).resolution * 50
    actual = run_compiled(single("DFT", {"x": x}), {"x": x})
    assert_same(actual, [as_parts(np.fft.fft(as_complex(x)), dtype)], tolerance, tolerance)


@pytest.mark.parametrize("length", [2, 5, 6, 12, 13])
@pytest.mark.parametrize(
    ("transform", "parts", "attributes"),
    [
        (np.fft.fft, 1, {}),
        (np.fft.fft, 2, {}),
        (np.fft.rfft, 1, {"onesided": 1}),
        (np.fft.ifft, 1, {"inverse": 1}),
        (np.fft.ifft, 2, {"inverse": 1}),
        (np.fft.irfft, 2, {"inverse": 1, "onesided": 1}),
    ],
)
def test_dft_cuts_or_pads_any_axis(transform, parts, attributes, length):
    x = random(2, 6, 3, parts)
    model = single("DFT", {"x": x}, {"length": np.int64(length), "axis": np.int64(1)}, **attributes)
    assert_same(run_reference(model, {"x": x}), [as_parts(transform(as_complex(x), length, 1), np.float32)])


@pytest.mark.parametrize("shape", [(2, 100, 1), (2, 100)])
def test_stft(shape):
    x, window = random(*shape), np.hanning(20).astype("f")
    frames = np.stack([x.reshape(2, 100)[:, start : start + 20] * window for start in range(0, 81, 7)], 1)
    model = single("STFT", {"x": x}, {"step": np.int64(7), "window": window})
    assert_same(run_compiled(model, {"x": x}), [as_parts(np.fft.rfft(frames), np.float32)])


def test_a_mel_matrix_of_constants():
    settings = {"bands": np.int64(40), "length": np.int64(512), "rate": np.int64(16000)}
    check(single("MelWeightMatrix", {}, {**settings, "low": np.float32(20), "high": np.float32(7600)}))


def test_a_frame_longer_than_the_signal_is_refused():
    model = single("STFT", {"x": random(1, 10, 1)}, {"step": np.int64(1), "window": random(16)})
    with pytest.raises(CompileError, match="frames of 16 in steps of 1 do not fit"):
        run_reference(model, {})
