"""What the table says of an option."""

from copy import copy
from dataclasses import KW_ONLY, Field, dataclass, field, replace
from typing import Any

from aot.options.kinds import Choice, Kind


@dataclass(frozen=True)
class Heading:
    """A heading of --help."""

    title: str
    verbs: tuple[str, ...] = ("compile", "verify", "bench", "report")
    manual: str = ""
    """What the manual says beside the heading."""


@dataclass
class Option:
    section: Heading
    usage: str
    """The flag and the form of its value, as in "--max-ram SIZE". A choice shows its choices."""
    kind: Kind
    help: str
    """One line of --help, in which {default} stands for the default."""
    manual: str = ""
    """What the manual adds to the help."""
    _: KW_ONLY
    default: Any = None
    required: bool = False
    keyword: str = ""
    """The name in Python, if it is not the flag's."""
    example: str = ""
    """A value in Python, where the command line does not make it plain."""

    def __post_init__(self) -> None:
        if self.default is None:
            self.default = self.kind.empty
        self.flag, _, self.form = self.usage.partition(" ")
        if isinstance(self.kind, Choice):
            self.form = "|".join(self.kind.choices)
        self.keyword = self.keyword or self.flag.lstrip("-").replace("-", "_")
        self.help = self.help.replace("{default}", str(self.default))

    def field(self) -> Any:
        """Declares the option as a field of a dataclass."""
        return field(default_factory=lambda: copy(self.default), metadata={Option: self})

    @staticmethod
    def of(declared: Field[Any]) -> "Option":
        option: Option = declared.metadata[Option]
        return replace(option, keyword=declared.name)

    def checked(self, value: Any) -> Any:
        if value is self.default:
            return copy(value)
        self.kind.check(self.keyword, value)
        return self.kind.normalized(value)
