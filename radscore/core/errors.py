"""The exception type for invalid input."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from radscore.core.notices import Notice


class RadscoreError(Exception):
    """Raised for invalid input. The message states the cause and the remedy.

    Parameters
    ----------
    code, template, **parameters
        As for `Notice`.

    Attributes
    ----------
    code : str
        Identifies the kind of error, and does not change when the text does.
    parameters : dict
        The values that the message names.
    notice : Notice
        The message, which a front end can format with its own option names.

    Examples
    --------
    >>> import radscore
    >>> try:
    ...     radscore.load_signature("lung")
    ... except radscore.RadscoreError as error:
    ...     print(error.code, error.parameters["name"])
    resource_not_found lung
    """

    def __init__(self, code: str, template: str, /, **parameters: Any) -> None:
        self.notice = Notice(code, template, **parameters)
        self.code, self.parameters = self.notice.code, self.notice.parameters
        super().__init__(self.notice)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_notice, (self.notice,)

    @classmethod
    def from_notice(cls, notice: Notice) -> Self:
        """Return an error with the code, template and parameters of `notice`."""
        return cls(notice.code, notice.template, **notice.parameters)


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the entry of `known_names` closest to `name`, or "" if none is close."""
    by_lower_case = {candidate.casefold(): candidate for candidate in known_names}
    matches = get_close_matches(name.casefold()[:200], by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[matches[0]]}'?" if matches else ""
