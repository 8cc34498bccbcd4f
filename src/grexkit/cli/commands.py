"""Make a command of a public function, so that each option and its help are written once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import grexkit
from grexkit.cli.display import console, display
from grexkit.workflows import inputs

_ON_THE_COMMAND_LINE: dict[Any, Any] = {
    inputs.File: Path,
    inputs.TableInput: Path,
    inputs.TablesInput: list[Path],
    inputs.GenotypesInput: list[Path],
    inputs.WeightsInput: list[Path],
    inputs.GeneSetsInput: list[Path],
    inputs.Files: list[Path],
    inputs.ModelInput: str,
    inputs.Names: list[str],
    inputs.Integers: list[int],
    inputs.Numbers: list[float],
}


def __getattr__(name: str) -> Callable[..., None]:
    function = getattr(grexkit, name)

    def command(**arguments: Any) -> None:
        with display():
            function(**arguments)
        report = Path(arguments["out"], "report.html")
        console.print(f"Done. See {report if report.exists() else report.parent}")

    options = [_as_option(parameter) for parameter in inspect.signature(function).parameters.values()]
    command.__doc__ = function.__doc__
    command.__annotations__ = {option.name: option.annotation for option in options}
    command.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    return command


def _as_option(parameter: inspect.Parameter) -> inspect.Parameter:
    """Take paths where the library also takes tables and arrays, and insist on a folder to write to."""
    if parameter.name == "out":
        return parameter.replace(annotation=Path, default=inspect.Parameter.empty)
    if parameter.default is True:
        return parameter.replace(annotation=Annotated[bool, Parameter(negative=f"--no-{parameter.name}")])
    for in_library, on_command_line in _ON_THE_COMMAND_LINE.items():
        if parameter.annotation in (in_library, in_library | None):
            optional = parameter.default is None
            return parameter.replace(annotation=on_command_line | None if optional else on_command_line)
    return parameter
