"""`--remote` and `--port`, over lines that are good and bad."""

import json
import socket
import struct
import subprocess
import sys
import time
from functools import partial

import numpy as np
import onnx
import pytest

import aot
from aot.cli import main
from aot.emit.remote import Command, Reply
from aot.harness.remote.frames import Decoder, Frame
from aot.resources import CMAKE
from tests.command import BEEP, DIGITS_INT8, ROOT, aotc, run
from tests.harness.boards import Line, firmware
from tests.models import parse, random

TEXT = """g (float[1, 100] x, float[1, 100] h) => (y, next) {
    [mix] a = MatMul(x, w)  [squash] b = Softmax(a)  next = Add(b, h)  y = MatMul(next, v)
}"""
MODEL = parse(TEXT, w=random(100, 100) / 10, v=random(100, 4))
STATES = {"next": "h"}
verify = partial(aot.verify, MODEL, states=STATES, baud=10**6)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return firmware(tmp_path_factory.mktemp("board"), MODEL, states=STATES)


def test_a_board_gets_the_usual_verdict(healthy):
    with Line(healthy).plugged_in() as url:
        result = verify(port=url, against="onnxruntime")
    assert (result.passed, result.machine) == (True, f"the board at {url}")
    assert result.checked_steps == result.steps > 2


def test_a_wrong_step_on_the_board_is_named_and_no_stage_is_blamed(tmp_path):
    hook = "#define MODEL_STEP_HOOK(step, y, size) if (step == 1) *(float *)(y) *= 1.01f"
    with Line(firmware(tmp_path, MODEL, hook, states=STATES)).plugged_in() as url:
        fault = verify(port=url).fault
    assert (fault.stage, fault.step, fault.node) == ("run", 1, "Softmax 'squash'")
    assert "the same C is right on this machine" in fault.detail


@pytest.mark.slow
def test_a_fault_that_comes_once_late_in_a_long_run_fails(tmp_path):
    hook = "static int calls;\n#define MODEL_STEP_HOOK(step, y, size) if (step == 0 && ++calls == 6) *(float *)(y) += 9"
    with Line(firmware(tmp_path, MODEL, hook, states=STATES)).plugged_in() as url:
        assert not verify(port=url, inputs={"x": random(8, 100)})
        assert verify(port=url, inputs={"x": random(8, 100)})


def test_the_names_of_the_firmware_need_not_be_given_but_its_options_and_weights_must_match(tmp_path):
    text = "g (float[9] x) => (y, where) { y = Mul(x, w)  positive = Greater(y, x)  where = NonZero(positive) }"
    model, options = parse(text, w=random(9)), {"weights_blob": True, "io_in_scratch": True, "self_test": True}
    with Line(firmware(tmp_path, model, stem="net", name="kws", **options)).plugged_in() as url:
        assert aot.verify(model, port=url, **options)
        with pytest.raises(aot.CompileError, match="other code: its KWS_HASH is 0x"):
            aot.verify(model, port=url, optimize="ram", **options)
    aot.compile(parse(text, w=random(9, seed=1)), remote=True, name="kws", **options).write(tmp_path / "net.c")
    with Line(tmp_path / "firmware").plugged_in() as url, pytest.raises(aot.CompileError, match="other weights"):
        aot.verify(model, port=url, **options)


def test_each_step_gets_its_cycles_though_the_counter_wraps(tmp_path, capsys):
    hook = "#define MODEL_STEP_HOOK(step, y, size) now += 1000 * (step + 1)"
    with Line(firmware(tmp_path, BEEP, hook)).plugged_in() as url:
        assert main(["bench", str(BEEP), "--port", url, "--json"]) == 0
    measured = json.loads(capsys.readouterr().out)["measured"]
    assert measured["steps"] == [1000 * (step + 1) for step in range(len(measured["steps"]))]
    assert (measured["unit"], measured["total"]) == ("cycles", sum(measured["steps"]) + 7)


def test_a_counter_that_stands_still_is_an_error(tmp_path, capsys):
    with Line(firmware(tmp_path, BEEP, clock="now")).plugged_in() as url:
        assert main(["bench", str(BEEP), "--port", url]) == 1
    assert "does not run" in capsys.readouterr().err


class Noisy(Line):
    """Flips, drops and doubles bytes, both ways."""

    def __init__(self, program):
        super().__init__(program)
        self.random = np.random.default_rng(0)

    def to_board(self, data):
        damage = self.random.integers(0, 4500, len(data))
        faults = {0: lambda byte: [byte ^ 4], 1: lambda byte: [], 2: lambda byte: [byte, byte]}
        return b"".join(bytes(faults[k](byte) if k < 3 else [byte]) for byte, k in zip(data, damage, strict=True))

    to_host = to_board


class Console(Line):
    """Echoes, rewrites the ends of lines, swallows XON and XOFF, and logs between frames."""

    def to_board(self, data):
        self.send(data + b"[log] ~}~ tick\r\n")
        return data.replace(b"\r", b"\n").translate(None, b"\x11\x13")

    def to_host(self, data):
        return data.replace(b"\n", b"\r\n")


class Stuttering(Line):
    """Delivers each request twice, as when a reply is late."""

    def to_board(self, data):
        return data * 2


class Resetting(Line):
    def to_board(self, data):
        if self.requests in (4, 15, 34):
            self.reset()
        return data


class Replugged(Line):
    """As a USB port that goes away for a moment, while the board waits in the middle of a call."""

    def to_board(self, data):
        if self.requests == 7:
            self.hang_up()
        return data


@pytest.mark.parametrize(
    ("line", "note"),
    [(Noisy, "sent again"), (Console, ""), (Stuttering, ""), (Resetting, "was reset"), (Replugged, "or lost")],
)
def test_a_bad_line_changes_nothing_but_a_note(healthy, line, note):
    with Line(healthy).plugged_in() as url:
        expected = verify(port=url)
    with line(healthy).plugged_in() as url:
        result = verify(port=url)
    assert (result.passed, result.outputs, result.checked_steps) == (True, expected.outputs, expected.steps)
    assert note in " ".join(result.notes)


class Distant(Line):
    def to_board(self, data):
        time.sleep(0.25)
        return data


@pytest.mark.slow
def test_the_host_learns_to_wait_for_a_slow_line(healthy):
    with Distant(healthy).plugged_in() as url:
        result = verify(port=url, samples=1)
    assert result.passed
    assert all(int(note.split()[0]) < 8 for note in result.notes if "sent again" in note)


@pytest.mark.slow
def test_a_stream_is_verified_and_measured_call_by_call(tmp_path, capsys):
    model = parse("g (float[1, 2, 12] x) => (y) { a = Conv(x, w) b = Relu(a) y = Conv(b, w) }", w=random(2, 2, 3))
    onnx.save(model, tmp_path / "model.onnx")
    streams = {"x": aot.Stream(axis=2, frames=1)}
    with Line(firmware(tmp_path, model, streams=streams)).plugged_in() as url:
        assert aot.verify(model, streams=streams, port=url)
        assert main(["bench", str(tmp_path / "model.onnx"), "--stream", "x:2=1", "--port", url]) == 0
    assert "cycles: mean 7, worst 7" in capsys.readouterr().out


class Unplugged(Line):
    def to_board(self, data):
        if self.requests == 9:
            self.unplug()
        return data


class Cut(Line):
    def to_host(self, data):
        return data if self.requests < 3 else b""


class OtherFirmware(Line):
    def to_board(self, data):
        self.send(b"login: ")
        return b""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (Unplugged, "did not come back; check the cable"),
        (Cut, "no answer within 1 s; check the cable"),
        (OtherFirmware, "check --baud, and that the firmware is built with --remote.*login: "),
    ],
)
def test_a_line_that_stays_bad_is_an_error_and_no_verdict(healthy, line, message):
    with line(healthy).plugged_in() as url, pytest.raises(aot.CompileError, match=message):
        verify(port=url, timeout=1)


@pytest.mark.slow
@pytest.mark.parametrize(("mishap", "message"), [("exit(1)", "reset or lost 4 times"), ("for (;;) getchar()", "hung")])
def test_a_board_that_crashes_or_hangs_is_an_error(tmp_path, mishap, message):
    program = firmware(tmp_path, MODEL, f"#define MODEL_STEP_HOOK(step, y, size) if (!step) {mishap}", states=STATES)
    with Line(program).plugged_in() as url, pytest.raises(aot.CompileError, match=message):
        verify(port=url, timeout=1)


def test_a_missing_port_or_package_is_named(tmp_path, monkeypatch):
    with pytest.raises(aot.CompileError, match=r"cannot open .*ttyNone.*list_ports"):
        verify(port=str(tmp_path / "ttyNone"))
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(aot.CompileError, match="pip install pyserial"):
        verify(port=str(tmp_path / "ttyNone"))


def test_a_frame_is_found_however_it_is_cut_and_not_if_a_bit_is_wrong():
    frame = Frame(Reply.DONE, 0x7E7D0A0D, 1, bytes(range(256)))
    stream, decoder = b"boot ~" + frame.encoded() + b"}", Decoder()
    assert [found for byte in stream for found in decoder.feed(bytes([byte]))] == [frame]
    short = frame._replace(payload=b"~x").encoded()
    for bit in range(8 * len(short)):
        damaged = (int.from_bytes(short) ^ 1 << bit).to_bytes(len(short))
        assert Decoder().feed(damaged + short) == [frame._replace(payload=b"~x")]


@pytest.mark.slow
@pytest.mark.parametrize("io_in_scratch", [False, True])
def test_no_frame_reaches_outside_the_buffers(tmp_path, io_in_scratch):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = firmware(tmp_path, MODEL, flags=flags, states=STATES, io_in_scratch=io_in_scratch, self_test=True)
    generator = np.random.default_rng(0)
    edges = [0, 1, 4, 15, 16, 17, 255, 256, 257, 399, 400, 401, 1024, 1025, 2**31, 2**32 - 256, 2**32 - 1]
    frames = [Frame(Command.HELLO, 1, 1)]
    for sequence in range(2, 30000):
        region, offset, size = int(generator.integers(7)), *map(int, generator.choice(edges, 2))
        command = int(generator.choice([Command.WRITE, Command.READ, generator.integers(10)]))
        data = generator.bytes(min(size, 300)) if command == Command.WRITE else b""
        payload = (struct.pack("<III", region, offset, size) + data)[: generator.choice([0, 5, 999, 999, 999])]
        frames.append(Frame(command, 1, sequence, payload))
    stream = b"".join(frame.encoded() + generator.bytes(3) for frame in frames)
    done = subprocess.run([program], input=stream, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    written = set()
    for reply in Decoder().feed(done.stdout):
        request = frames[reply.sequence - 1]
        if (request.kind, reply.kind) == (Command.WRITE, Reply.DONE):
            region, offset, size = struct.unpack_from("<III", request.payload)
            assert offset + size <= 400
            written.add(region)
    assert len(written) == 2  # the input and the state


@pytest.mark.slow
def test_the_example_serves_through_the_uart_of_an_emulated_board(tmp_path):
    toolchain = CMAKE / "toolchains/cortex-m4.cmake"
    run("cmake", "-S", ROOT / "examples/board", "-B", tmp_path, f"-Daotc_DIR={CMAKE}", "--toolchain", toolchain)
    run("cmake", "--build", tmp_path)
    options = [DIGITS_INT8, "--target", "cortex-m4", "--quantized-io"]
    instructions = json.loads(aotc("bench", *options, "--json").stdout)["measured"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        uart = f"socket,id=uart,fd={server.fileno()},server=on,wait=off,nodelay=on"
        machine = ["-M", "mps2-an386", "-display", "none", "-monitor", "none", "-nic", "none", "-semihosting"]
        command = ["qemu-system-arm", *machine, "-icount", "shift=7", "-chardev", uart, "-serial", "chardev:uart"]
        options += ["--port", f"socket://127.0.0.1:{server.getsockname()[1]}"]
        with subprocess.Popen([*command, "-kernel", tmp_path / "board"], pass_fds=[server.fileno()]) as qemu:
            try:
                result = json.loads(aotc("verify", *options, "--json").stdout)
                cycles = json.loads(aotc("bench", *options, "--json").stdout)["measured"]
                assert "other code" in aotc("verify", *options, "--optimize", "ram", status=1).stderr
                assert "cycles by the counter of the board" in aotc("bench", *options).stdout
            finally:
                qemu.kill()
    assert (result["passed"], result["bit_exact"], result["checked_steps"]) == (True, True, result["steps"])
    ticks = 25e6 * 2**7 / 1e9  # of the board's clock, in an emulated instruction
    assert cycles["total"] / ticks == pytest.approx(instructions["total"], rel=0.01)
    assert np.divide(cycles["steps"], ticks) == pytest.approx(instructions["steps"], rel=0.02, abs=30)
