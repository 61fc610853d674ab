"""The command line's grammar, from the table of options. It imports nothing heavy, so that --help is quick."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from aot.errors import CompileError
from aot.options import kinds
from aot.options.option import Option
from aot.options.table import SECTIONS, options_for, options_in
from aot.targets import TARGET_NAMES, resolve_target

VERBS = {
    "verify": "build the C, run it and compare it with the numpy reference",
    "bench": "latency, or instructions and modelled cycles, whole and per step",
    "report": "where RAM, flash and work go",
    "ops": "list the supported operators",
}
_OVERVIEW = (
    "Compiles an ONNX or TensorFlow Lite model to standalone C. Other commands, each with its own --help:\n"
    + "\n".join(f"  aotc {verb:<7} {purpose}" for verb, purpose in VERBS.items())
)
_TARGETS = (
    f"targets: {', '.join(TARGET_NAMES[:5])},\n  {', '.join(TARGET_NAMES[5:11])},\n  {', '.join(TARGET_NAMES[11:])}"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, epilog: str | None = None) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=34)
        super().__init__(prog, f"{prog} {usage}", description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee `{self.prog} --help`.\n")


class _Append(argparse.Action):
    """As argparse's own, for a default that is a tuple."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), value])


class _Collect(argparse.Action):
    """Gathers NAME=VALUE options into a dict."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, pair: Any, option: str | None = None) -> None:
        name, value = pair
        given = getattr(namespace, self.dest)
        if name in given and given[name] != value:
            parser.error(f"{option} is given twice for {name!r}")
        setattr(namespace, self.dest, given | {name: value})


class _Answer(argparse.Action):
    """Prints what `const` gives, and ends the command."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, words: Any, option: str | None = None) -> None:
        try:
            print(self.const(*words))
        except CompileError as error:
            parser.error(str(error))
        parser.exit()


def _version() -> str:
    from importlib.metadata import version

    return f"aotc {version('aotc')}"


def _cmake_dir() -> Path:
    from aot.resources import CMAKE

    return CMAKE


def _target_flags(name: str) -> str:
    return " ".join(resolve_target(name).flags)


def _read(option: Option, text: str) -> Any:
    try:
        return option.kind.read(text)
    except (ValueError, ArithmeticError, RecursionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a valid {option.form} ({option.help})") from None


def _settings(option: Option) -> dict[str, Any]:
    """How argparse is to take the option's value."""
    value = {"metavar": option.form, "type": partial(_read, option)}
    match option.kind:
        case kinds.Switch():
            return {"action": "store_true"}
        case kinds.Choice(choices=choices):
            return value | {"choices": choices}
        case kinds.ByName():
            return value | {"action": _Collect}
        case kinds.Samples():
            return value | {"action": _Append, "nargs": "+"}
        case kinds.Repeated():
            return value | {"action": _Append}
    return value


def _parser(verb: str) -> _Parser:
    if verb == "compile":
        parser = _Parser("aotc", "MODEL -o FILE.c [options]", _OVERVIEW, _TARGETS)
        answer = partial(parser.add_argument, action=_Answer, nargs=0)
        answer("--version", const=_version, help="print the version")
        answer("--cmake-dir", const=_cmake_dir, help="print where the CMake files are")
        answer("--target-flags", const=_target_flags, nargs=1, metavar="T", help="print the compiler flags of a target")
    else:
        parser = _Parser(f"aotc {verb}", "MODEL [options]", VERBS[verb], _TARGETS)
    model = parser.add_argument("model", type=Path, help=argparse.SUPPRESS, metavar="MODEL")
    model.required = not _with_several_paths(verb)  # one of those may have taken it
    for section in SECTIONS:
        if verb in section.verbs:
            group = parser.add_argument_group(section.title)
            for option in options_in(section):
                common = {"dest": option.keyword, "default": option.default, "required": option.required}
                group.add_argument(option.flag, help=option.help, **common, **_settings(option))
    return parser


def _with_several_paths(verb: str) -> list[str]:
    return [option.keyword for option in options_for(verb) if isinstance(option.kind, kinds.Samples)]


def _join_paths(arguments: argparse.Namespace, keyword: str) -> None:
    """Makes one list of each flag's paths. In `--inputs x.npy model.onnx`, the last is the model."""
    joined = []
    for paths in getattr(arguments, keyword):
        if arguments.model is None and len(paths) > 1:
            arguments.model = paths.pop()
        joined += paths
    setattr(arguments, keyword, joined or ())


def parse(words: Sequence[str]) -> argparse.Namespace:
    """A first word that is a verb is the verb."""
    verb = "compile"
    if words and words[0] in VERBS:
        verb, *words = words
    if verb == "ops":
        return _Parser("aotc ops", "", VERBS[verb]).parse_args(words, argparse.Namespace(verb=verb))
    parser = _parser(verb)
    if verb == "compile" and not words:
        parser.error("name a model and the C file, as in: aotc model.onnx -o model.c")
    if verb == "compile" and len(words) > 1 and words[0].isalpha() and not words[1].startswith("-"):
        parser.error(f"{words[0]!r} is not one of the commands {', '.join(VERBS)}; to write C: aotc MODEL -o FILE.c")
    arguments = parser.parse_args(words, argparse.Namespace(verb=verb))
    for keyword in _with_several_paths(verb):
        _join_paths(arguments, keyword)
    if arguments.model is None:
        parser.error("the following arguments are required: MODEL")
    return arguments
