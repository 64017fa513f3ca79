"""The limit options that `select`, `segment` and `report` share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from roomear.cli.options import option

_OPTIONS = {
    "min_c50": ("DB", "Minimum clarity."),
    "max_c50": ("DB", "Maximum clarity."),
    "min_snr": ("DB", "Minimum signal-to-noise ratio."),
    "min_drr": ("DB", "Minimum direct-to-reverberant ratio."),
    "max_t60": ("S", "Maximum reverberation time."),
    "min_sti": ("STI", "Minimum speech transmission index, from 0 to 1."),
    "min_speech": ("S", "Minimum duration of speech."),
    "min_bandwidth": ("HZ", "Minimum bandwidth."),
    "max_clipped": ("FRACTION", "Maximum fraction of clipped samples, from 0 to 1."),
}


def add_limit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command function, which receives them as `limits: Limits`."""

    @wraps(command)
    def invoke(*, lower_bound: bool, **arguments: Any) -> Any:
        from roomear.limits import Limits

        values = {name: arguments.pop(name) for name in _OPTIONS}
        return command(limits=Limits(lower_bound=lower_bound, **values), **arguments)

    decorated = option(
        "--lower-bound", is_flag=True, help="Apply --min-c50 to the lower end of the 90% interval."
    )(invoke)
    for name, (metavar, text) in reversed(_OPTIONS.items()):
        flag = "--" + name.replace("_", "-")
        decorated = option(flag, metavar=metavar, type=float, help=text)(decorated)
    return decorated
