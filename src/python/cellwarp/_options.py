"""How an option of the command line appears as a keyword argument."""

import re
from dataclasses import dataclass
from keyword import iskeyword


@dataclass(frozen=True)
class Option:
    """What the command declared, as `_core.Invocation.describe_options` gives it."""

    key: str
    names: str
    help: str
    placeholder: str
    default: object
    is_required: bool
    repeats: bool
    names_input: bool

    @property
    def is_positional(self) -> bool:
        return not self.names.startswith("-")

    @property
    def is_flag(self) -> bool:
        return not self.placeholder

    @property
    def is_negated(self) -> bool:
        """`--no-core-only` is `core_only=False`."""
        return self.is_flag and self.key.startswith("no_")

    @property
    def is_needed(self) -> bool:
        """Results come back in memory, so `out` is optional here."""
        return self.is_required and self.key != "out"

    @property
    def takes_data(self) -> bool:
        return self.names_input or "TABLE" in self.placeholder

    @property
    def takes_matrix(self) -> bool:
        """Cells x features. For any other option, a DataFrame or an array is a table."""
        if self.is_positional:
            return self.placeholder == "FILE"
        return self.key in ("cells", "activity", "expression")

    @property
    def keywords(self) -> list[str]:
        """One for each of the option's long names."""
        names = [name[2:].replace("-", "_") for name in self.names.split(",") if name[:2] == "--"]
        words = [name.removeprefix("no_") if self.is_negated else name for name in names]
        return [word + "_" if iskeyword(word) else word for word in words or [self.key]]

    @property
    def keyword(self) -> str:
        return self.keywords[0]

    @property
    def keyword_default(self) -> object:
        if self.is_flag:
            return self.is_negated
        return None if self.default == [] else self.default

    @property
    def annotation(self) -> str:
        single = self._single_annotation()
        is_list = self.repeats or self.placeholder.endswith(",...")
        return f"{single} | Sequence[{single}]" if is_list else single

    def _single_annotation(self) -> str:
        if self.is_flag:
            return "bool"
        if self.takes_data:
            return "Input"
        if self.placeholder == "DIR":
            return "str | PathLike[str]"
        if re.fullmatch(r"[a-z0-9_-]+(\|[a-z0-9_-]+)+", self.placeholder):
            words = self.placeholder.split("|")
            choices = [word if word.isdigit() else repr(word) for word in words]
            return f"Literal[{', '.join(choices)}]"
        if self.placeholder == "N" or isinstance(self.default, int):
            return "int"
        if self.placeholder == "X" or isinstance(self.default, float):
            return "float"
        names_things = re.match(r"TEXT|NAME|COLUMN|KEY|TYPE|SIZE|GENE|NODE", self.placeholder)
        return "str" if names_things or isinstance(self.default, str) else "str | float"


def with_keywords(text: str, options: list[Option]) -> str:
    """Rewrites the flags in a message or help text, so that `--layer` reads `layer`."""
    keywords: dict[str, str] = {}
    for option in options:
        value = f"={not option.is_negated}" if option.is_flag else ""
        names = option.names.split(",")
        words = (
            option.keywords if len(option.keywords) == len(names) else [option.keyword] * len(names)
        )
        keywords |= {name: f"`{word}{value}`" for name, word in zip(names, words, strict=True)}
    return re.sub(r"(?<![\w'-])--?[a-z][a-z0-9-]*", lambda m: keywords.get(m[0], m[0]), text)
