"""Everything from outside that ends up in C: checked if it is the user's, and made harmless if it is a model's."""

import re

from aot.errors import CompileError
from aot.options import Options

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SECTION = re.compile(r"[A-Za-z_.][A-Za-z0-9_.$]*")
_LONGEST_COMMENT = 100

# Keywords of C and C++, and the lower-case macros of standard headers and compilers.
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl|concept|const\w*
    |continue|co_\w+|decltype|default|delete|do|double|\w+_cast|else|enum|explicit|export|extern|false|float|for|friend
    |goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected
    |public|register|requires|restrict|return|short|signed|sizeof|static\w*|struct|switch|template|this|thread_local
    |throw|true|try|typedef|typeid|typename|typeof\w*|union|unsigned|using|virtual|void|volatile|while|xor|xor_eq
    |complex|imaginary|errno|noreturn|stdin|stdout|stderr|math_errhandling|linux|unix|i386|mips|sun|vector|pixel
    |near|far|small|interface|contract_assert|s[ait]_\w+|h_\w*addr\w*|h_errno|\w+_t|\w*__\w*""",
    re.VERBOSE,
)


def default_name(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", stem)
    return name if _IDENTIFIER.fullmatch(name) else f"model_{name}"


def check_options(options: Options) -> None:
    """Refuses the names among the options that C or a linker would not take."""
    if options.name is not None:
        check_identifier(options.name, "--name")
    names = [memory.name.lower() for memory in options.memories]
    for memory in options.memories:
        check_identifier(memory.name, "--memory")
        if names.count(memory.name.lower()) > 1:
            raise CompileError(f"--memory {memory.name} is given twice; give each memory its own name")
    writable = [options.scratch_section, *(memory.section for memory in options.memories)]
    for section in [options.weights_section, *writable]:
        if section is not None and not _SECTION.fullmatch(section):
            raise CompileError(f"{section!r} is not a section name; use letters, digits, '_' and '.', as in .dtcm")
    if options.weights_section is not None and options.weights_section in writable:
        raise CompileError(f"weights are read-only and scratch is not, so they cannot share {options.weights_section}")
    if options.weights_section is not None and options.weights_blob:
        raise CompileError("--weights-blob leaves no weights in the code for --weights-section; drop one of them")


def check_identifier(name: str, option: str) -> None:
    if not _IDENTIFIER.fullmatch(name):
        raise CompileError(f"{option} {name!r} is not a C identifier; use letters, digits and '_', and no digit first")


def check_stem(stem: str) -> None:
    if not stem.isprintable() or re.search(r'["\\]|\?\?', stem):
        raise CompileError(f"C cannot #include a file named {stem + '.h'!r}; choose another name for the output")


def parameter_name(name: str) -> str | None:
    """A model's name for a tensor, if a prototype can use it as it stands."""
    return name if re.fullmatch(r"[a-z][a-z0-9_]{0,30}", name) and not _RESERVED.fullmatch(name) else None


def comment(text: str) -> str:
    """Text that cannot end a C comment, start one or continue its line."""
    plain = "".join(character if character.isprintable() and character not in "*?\\" else "_" for character in text)
    return plain if len(plain) <= _LONGEST_COMMENT else plain[: _LONGEST_COMMENT - 3] + "..."


def string_literal(text: str | bytes) -> str:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
