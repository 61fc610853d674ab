"""Every option, once. The command line, Python's keywords and their checks, CMake's and the manual all come from here.

After a change, `python -m tests.option_tables` rewrites cmake/keywords.cmake and the tables in docs/.
"""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from aot.options import values
from aot.options.kinds import (
    ByName,
    Choice,
    Kind,
    Names,
    NonNegative,
    PixelsByName,
    RamAndFlash,
    Records,
    Repeated,
    Samples,
    StreamsByName,
    Switch,
    Text,
    Whole,
)
from aot.options.option import Heading, Option
from aot.options.values import Budget, CustomOp, Memory, Pixels, Size, Stream

OUTPUT = Heading("output", ("compile",))
VERIFY = Heading("verify", ("verify",))
REPORT = Heading("report", ("report",))
CYCLES = Heading("modelled cycles", ("bench", "report"))
RUNNING = Heading("building and running", ("verify", "bench", "report"))
COMPILER = Heading("C compiler", manual="For `--fit`, and for the commands that build")
CODE = Heading("code", manual="See [generated C](generated-c.md)")
MODEL = Heading("model", manual="See [models](models.md)")
INTERFACE = Heading("inputs and outputs")
QUANTIZING = Heading("quantising", manual="See [the quantiser](quantizer.md)")
MEMORY = Heading("memory (a SIZE is bytes, or as in 48K or 2M)", manual="See [memory](memory.md)")
DEBUGGING = Heading("debugging", manual="See [passes](passes.md)")
SECTIONS = (OUTPUT, VERIFY, REPORT, RUNNING, CYCLES, COMPILER, CODE, MODEL, INTERFACE, QUANTIZING, MEMORY, DEBUGGING)

_SIZE = Whole(0, values.size)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Everything that a user can ask of one compilation. The fields are the keywords of `aot.compile`."""

    target: str = Option(
        CODE,
        "--target T",
        Text(),
        "the CPU (default: {default})",
        "It may have features, as in `cortex-m4+nofp`. `generic` is plain C99; see [targets](targets.md)",
        default="generic",
    ).field()
    optimize: Literal["speed", "ram", "flash"] = Option(
        CODE, "--optimize", Choice("speed", "ram", "flash"), "what to favour (default: {default})", default="speed"
    ).field()
    name: str | None = Option(
        CODE,
        "--name NAME",
        Text(),
        "prefix of symbols (default: output's stem)",
        "Macros take it too. A stem is made into a C name",
    ).field()
    threads: int = Option(CODE, "--threads N", Whole(1), "split large kernels with OpenMP", default=1).field()
    self_test: bool = Option(
        CODE, "--self-test", Switch(), "add a known-answer function", "Run it on the real board"
    ).field()
    remote: bool = Option(
        CODE, "--remote", Switch(), "add a function that serves --port", "See [real boards](boards.md)"
    ).field()

    shapes: Mapping[str, Sequence[Size]] = Option(
        MODEL,
        "--shape INPUT=1,3,96,96",
        ByName(values.shape, Sized, "lists of sizes"),
        "the shape of an input",
        "It is empty for a scalar. A range such as `32..960` is [given at run time](sizes.md), and is a pair in Python",
        example='{"image": (1, 3, 96, 96)}',
    ).field()
    dims: Mapping[str, Size] = Option(
        MODEL,
        "--dim NAME=4",
        ByName(values.dim, object, "sizes"),
        "the value of a symbolic dimension, or a range such as 1..512",
        "An open leading dimension defaults to 1. A range is [given at run time](sizes.md)",
        example='{"batch": 4, "tokens": (1, 512)}',
    ).field()
    consts: Mapping[str, Any] = Option(
        MODEL,
        "--const INPUT=JSON",
        ByName(values.const, object, "values"),
        "fix an input at compile time",
        "It leaves the C signature",
        example='{"sr": 16000}',
    ).field()
    max_iterations: int | None = Option(
        MODEL, "--max-iterations N", Whole(0), "bound for loops of unknown length"
    ).field()
    max_extent: int | None = Option(
        MODEL,
        "--max-extent N",
        Whole(0),
        "bound for a size that only the data decides",
        "A call that passes it returns 1",
    ).field()
    rounding: Literal["tflite", "once"] | None = Option(
        MODEL,
        "--rounding",
        Choice("tflite", "once"),
        "for a .tflite model (default: tflite)",
        "`tflite` gives the bits of TensorFlow Lite Micro, and `once` is [aotc's own rule](quantization.md)",
    ).field()
    outputs: Sequence[str] = Option(
        MODEL, "--outputs TENSOR", Names(), "cut the graph here; repeat for more", example='["features"]'
    ).field()
    custom_ops: Mapping[str, CustomOp] = Option(
        MODEL,
        "--custom-op OP=FUNCTION:TYPE[SHAPE]",
        ByName(values.custom_op, CustomOp, "aot.CustomOp"),
        "bind an operator to your C function",
        "Each output has a type, as in `Decode=decode:float32[1,4]`; see [operators](operators.md)",
        example='{"Decode": aot.CustomOp("decode", [("float32", (1, 4))])}',
    ).field()

    states: Mapping[str, str] = Option(
        INTERFACE,
        "--state OUTPUT=INPUT",
        ByName(values.state, str, "names"),
        "keep this between calls",
        "The output is fed back to the input on the next call. A `*` [pairs many](sizes.md#state-that-grows)",
        example='{"next_state": "state"}',
    ).field()
    streams: Mapping[str, Stream] = Option(
        INTERFACE,
        "--stream INPUT:AXIS[=FRAMES]",
        StreamsByName(),
        "each call takes only new frames of this axis",
        "By default, the fewest that the strides allow; see [streams](streams.md)",
        example='{"audio": aot.Stream(axis=1, frames=320)}',
    ).field()
    quantized_io: bool = Option(
        INTERFACE, "--quantized-io", Switch(), "no leading Quantize or trailing Dequantize"
    ).field()
    channels_last: Sequence[str] = Option(
        INTERFACE, "--channels-last NAME", Names(), "take or give this tensor channels-last", example='["image"]'
    ).field()
    pixels: Mapping[str, Pixels] = Option(
        INTERFACE,
        "--pixels INPUT=MEAN:SCALE",
        PixelsByName(),
        "take uint8, seen as (x - MEAN) * SCALE",
        "Each is one number or one per channel, as in `image=124,116,104:1/58`",
        example='{"image": aot.Pixels(mean=[127.5], scale=[1 / 127.5])}',
    ).field()
    io_in_scratch: bool = Option(
        INTERFACE, "--io-in-scratch", Switch(), "inputs and outputs live in the scratch"
    ).field()

    quantize: Literal["int8", "int16", "int4"] | None = Option(
        QUANTIZING,
        "--quantize",
        Choice("int8", "int16", "int4"),
        "quantise what is float",
        "Activations and weights have 8 and 8, 16 and 8, or 8 and 4 bits",
    ).field()
    calibration: Sequence[str | PathLike[str] | Mapping[str, Any]] = Option(
        QUANTIZING,
        "--calibration PATH",
        Samples(),
        "about a hundred typical inputs",
        "See [input files](#input-files)",
        example='{"image": np.ones((100, 1, 8, 8), np.float32)}',
    ).field()
    max_noise: float | None = Option(
        QUANTIZING,
        "--max-noise X",
        NonNegative(),
        "widen tensors until the noise is at most X",
        "Noise is the RMS error on the calibration samples, over the output's standard deviation",
    ).field()

    fit: Budget | None = Option(  # noqa: RUF009
        MEMORY,
        "--fit RAM,FLASH",
        RamAndFlash(),
        "the fastest build that fits, code and all",
        "It measures with `--cc` and `--cflags`",
        example="(48 * 1024, 160 * 1024)",
    ).field()
    max_ram: int | None = Option(MEMORY, "--max-ram SIZE", _SIZE, "limit scratch and state alone").field()
    max_flash: int | None = Option(MEMORY, "--max-flash SIZE", _SIZE, "limit the weights alone").field()
    memories: Sequence[Memory] = Option(
        MEMORY,
        "--memory NAME=SIZE[:SECTION]",
        Records(values.memory, Memory),
        "a RAM; repeat, fastest first",
        example='[aot.Memory("dtcm", 65536, ".dtcm"), aot.Memory("sram", 262144)]',
    ).field()
    stream_weights: int | None = Option(
        MEMORY, "--stream-weights SIZE", _SIZE, "pass weights through this much fast RAM", "It is in the first memory"
    ).field()
    max_transfer: int | None = Option(
        MEMORY, "--max-transfer SIZE", _SIZE, "the longest copy of streamed weights"
    ).field()
    weights_section: str | None = Option(
        MEMORY, "--weights-section SECTION", Text(), "linker section of the weights"
    ).field()
    scratch_section: str | None = Option(
        MEMORY, "--scratch-section SECTION", Text(), "linker section of the scratch buffer"
    ).field()
    weights_blob: bool = Option(
        MEMORY, "--weights-blob", Switch(), "weights in a file, passed at run time", "It is `model.bin`"
    ).field()
    updatable: bool = Option(
        MEMORY,
        "--updatable",
        Switch(),
        "keep the same code after retraining",
        "It needs `--weights-blob`. Scales, zero points, shifts and tables go in the blob too",
    ).field()

    dump_after: Sequence[str] = Option(
        DEBUGGING,
        "--dump-after PASS",
        Names(),
        "print the graph after a pass, or `all`",
        "`import` and `state` count as passes. It goes to stderr",
        example='["import"]',
    ).field()
    disable_passes: Sequence[str] = Option(
        DEBUGGING, "--disable-pass PASS", Names(), "skip a pass", example='["fuse_maps"]'
    ).field()
    debug_memory: Literal["poison", "no-reuse"] | None = Option(
        DEBUGGING,
        "--debug-memory",
        Choice("poison", "no-reuse"),
        "overwrite dead bytes, or share none",
        "`poison` overwrites them after each step",
    ).field()
    time_passes: bool = Option(
        DEBUGGING, "--time-passes", Switch(), "print how long each stage took", "It goes to stderr"
    ).field()

    @property
    def has_ranges(self) -> bool:
        """Whether any size is given at run time."""
        sizes = [*self.dims.values(), *(size for shape in self.shapes.values() for size in shape)]
        return any(isinstance(size, tuple | list) and len(set(map(str, size))) > 1 for size in sizes)


@dataclass(frozen=True, kw_only=True)
class PricedOptions(Options):
    """One of the builds that --fit tries."""

    price: float
    """The cycles that a byte of flash is worth."""
    spare: int = 0
    """Bytes of flash to spend on speed beyond what that price would."""


class LeanestOptions(Options):
    """The last try at --max-ram: each layer takes the kernel that needs the least, and none has its input copied."""

    @classmethod
    def of(cls, options: Options) -> Self:
        return cls(**{each.name: getattr(options, each.name) for each in fields(Options)})


COMPILE_OPTIONS = tuple(map(Option.of, fields(Options)))

# The further keywords of `aot.verify`. Each reaches the field of its name in the harness's Request, Tolerance or Build.
HARNESS_OPTIONS = (
    Option(
        RUNNING,
        "--inputs PATH",
        Samples(),
        "samples: .npy, .npz, .pb, .bin, .csv or folders",
        "See [input files](#input-files)",
        example='["first.npy", {"image": np.ones((5, 1, 8, 8), np.float32)}]',
    ),
    Option(RUNNING, "--seed N", Whole(0), "seed of the inputs used otherwise (default: {default})", default=0),
    Option(
        COMPILER,
        "--cc COMMAND",
        Text(),
        "the C compiler (default: the target's)",
        "That is `$CC` or `cc` for this machine, or else a cross gcc. "
        "It compiles the model's C, as in `--cc 'clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi'`",
    ),
    Option(
        COMPILER, "--cflags FLAGS", Text(), "more flags, as in --cflags=-Os", "They follow the default ones", default=""
    ),
    Option(
        RUNNING,
        "--link FILE",
        Names("files"),
        "C source or object to link, for custom operators",
        example='["decode.c"]',
    ),
    Option(
        RUNNING,
        "--timeout SECONDS",
        Whole(1),
        "give up on a call that takes longer (default: by the model's work)",
        "That is 20 s, and for each million operations 0.2 s more, or 5 s under an emulator or on a board",
    ),
    Option(
        RUNNING,
        "--port URL",
        Text(),
        "use the board on this serial port; implies --remote",
        "As in `/dev/ttyACM0`, `COM3` or `socket://localhost:4321`. See [real boards](boards.md)",
    ),
    Option(RUNNING, "--baud N", Whole(1), "the speed of --port (default: {default})", default=115200),
    Option(
        VERIFY,
        "--against",
        Choice("reference", "onnxruntime", "tflite", "stored"),
        "the oracle (default: {default})",
        default="reference",
    ),
    Option(
        VERIFY,
        "--samples N",
        Whole(1),
        "how many seeded inputs (default: {default})",
        "With `--quantize` and `--stream`, it is how many of the calibration samples",
        default=3,
    ),
    Option(
        VERIFY,
        "--rtol X",
        NonNegative(),
        "relative tolerance of floats (default: 1e-3)",
        "A float may be off by `rtol * abs(expected) + atol`. Narrower floats are allowed a few roundings",
    ),
    Option(
        VERIFY,
        "--atol X",
        NonNegative(),
        "absolute tolerance (default: by the tensor's size)",
        "That is 1e-4 of its largest value plus 1e-6, where a score masked with -1e8 or less is not the largest. "
        "Integers must be equal, or within `atol`",
    ),
    Option(
        VERIFY,
        "--per-layer",
        Switch(),
        "also compare every tensor that the C still computes",
        "They come from a second build that gives them all, and do not decide the result",
    ),
    Option(
        VERIFY,
        "--float-model MODEL",
        Kind(Path),
        "compare a quantised model with its float original",
        "It shows, for the outputs and each tensor of the same name, what quantisation lost",
    ),
    Option(
        VERIFY,
        "--labels PATH",
        Kind(Path),
        "the class of each sample, for accuracy",
        "It adds the first output's accuracy, before and after quantising, and a confusion matrix. "
        "The file is a .npy, or text with a label on each line",
    ),
    Option(VERIFY, "--sanitize", Switch(), "build with AddressSanitizer and UBSan", "Only on this machine"),
)

# Where a command writes, and what it prints. Python has `Compiled.write`, return values and exceptions.
COMMAND_OPTIONS = (
    Option(OUTPUT, "-o FILE.c", Kind(Path), "the C file; its header goes beside it", keyword="output", required=True),
    Option(OUTPUT, "--report FILE", Repeated(Path), "also write the report, as .json or .html"),
    Option(
        OUTPUT,
        "--depfile FILE",
        Kind(Path),
        "list the files read, for Make or Ninja",
        "They are the model and its external data. A path with `;`, `|`, `\\` or a control character is refused",
    ),
    Option(OUTPUT, "--quiet", Switch(), "print no summary"),
    Option(REPORT, "-o FILE", Repeated(Path), "write .json or .html instead of printing", keyword="report"),
    Option(REPORT, "--measure", Switch(), "build and run, for times, or instructions and modelled cycles"),
    Option(REPORT, "--stack", Switch(), "build, for the stack that --cc and --cflags need"),
    Option(
        CYCLES,
        "--flash WAIT_STATES[,LINE[,CODE_CACHE[,DATA_CACHE]]]",
        Kind(values.flash),
        "model a chip's flash, as in 5,8,1K,256",
        "Sizes that are left out are as in that example. A line is a power of two from 4 to 256 bytes",
    ),
    Option(RUNNING, "--json", Switch(), "print JSON"),
    Option(DEBUGGING, "--traceback", Switch(), "show where an internal error arose"),
)

ALL_OPTIONS = (*COMPILE_OPTIONS, *HARNESS_OPTIONS, *COMMAND_OPTIONS)


def options_in(section: Heading) -> list[Option]:
    return [option for option in ALL_OPTIONS if option.section is section]


def options_for(verb: str) -> list[Option]:
    """In the order of --help."""
    return [option for section in SECTIONS if verb in section.verbs for option in options_in(section)]
