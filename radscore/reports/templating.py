"""The Jinja environment of the HTML reports."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from radscore import __version__


def create_environment() -> Environment:
    """Return an environment that loads from templates/ and escapes every value."""
    environment = Environment(
        loader=PackageLoader("radscore.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    return environment
