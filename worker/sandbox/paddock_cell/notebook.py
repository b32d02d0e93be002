"""What code that was written for a notebook expects: `display`, and each chart that it shows kept apart."""

import contextlib
import io
import itertools
import logging
import os
import sys
import warnings
import weakref
from collections.abc import Coroutine, Iterator
from types import ModuleType
from typing import Any

import numpy as np

_MOST_SEARCHED = 500

# Each figure's latest drawing. A closed figure is let go, and its drawing stays.
_drawings: list[bytes | None] = []
_places: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
# The figures that an earlier step of the chain left open.
_inherited: weakref.WeakSet[Any] = weakref.WeakSet()


def display(*items: object, **options: object) -> None:
    for item in items:
        if figure := _figure_of(item):
            _draw(figure)
        elif _is_plotly_figure(item):
            item.show()  # type: ignore[attr-defined]
        else:
            print(repr(item.data if type(item).__name__ == "Styler" else item))  # type: ignore[attr-defined]


def adapt_pyplot(pyplot: ModuleType) -> None:
    """Not a backend of our own, since jobs so often begin with matplotlib.use("Agg")."""

    def show(*args: object, block: bool | None = None, **options: object) -> None:
        """Keep each open figure as an artifact, and close it unless `block` is false."""
        for figure in _open_figures():
            _draw(figure)
        if block is None or block:
            pyplot.close("all")

    vars(pyplot)["show"] = show
    pyplot.Figure.show = lambda figure, warn=True: _draw(figure)


def adapt_plotly(renderers: ModuleType) -> None:
    def show(fig: object, renderer: object = None, validate: bool = True, **options: Any) -> None:
        """Save the figure as a page. It links to plotly.js, which would add megabytes to each."""
        from plotly.io import write_html

        names = (f"plotly-{number}.html" for number in itertools.count(1))
        name = next(itertools.filterfalse(os.path.lexists, names))
        write_html(fig, name, config=options.get("config"), include_plotlyjs="cdn", validate=validate)

    vars(renderers)["show"] = show


def _is_plotly_figure(item: object) -> bool:
    module = sys.modules.get("plotly.basedatatypes")
    return module is not None and issubclass(type(item), module.BaseFigure)


def run_coroutine(code: Coroutine[Any, Any, None]) -> None:
    """Runs a job that has `await` at its top level."""
    import asyncio

    asyncio.run(code)


def draw_charts(value: object, scratch: bytes) -> dict[str, bytes]:
    """The figures that were shown, are open, or are in `value`, under names that no file of the job's has."""
    changed = [figure for figure in _open_figures() if figure.stale or figure not in _inherited]
    for figure in dict.fromkeys([*changed, *_figures_in(value)]):
        _draw(figure)
    charts = {}
    for place, png in enumerate(_drawings):
        name = _name(place)
        while os.path.lexists(os.path.join(os.fsdecode(scratch), name)):
            name = f"open-{name}"
        if png:
            charts[name] = png
    return charts


def forget_charts() -> None:
    """At the end of a step. The next one sends a figure that is still open only if it changes or shows it."""
    _drawings.clear()
    _places.clear()
    for figure in _open_figures():
        figure.stale = False
        _inherited.add(figure)


def _name(place: int) -> str:
    return f"figure-{place + 1}.png"


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Plain Python with no screen would not draw at all, and so would print nothing."""
    log = logging.getLogger("matplotlib")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def _draw(figure: Any) -> None:
    place = _places.setdefault(figure, len(_drawings))
    if place == len(_drawings):
        _drawings.append(None)
    png = io.BytesIO()
    try:
        with _quietly():
            figure.savefig(png, format="png")
    except Exception as error:
        print(f"{_name(place)} could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
    else:
        _drawings[place] = png.getvalue()


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [manager.canvas.figure for _, manager in sorted(helpers.Gcf.figs.items())] if helpers else []


def _figure_of(item: Any) -> Any:
    """The figure that `item` is or belongs to, or None."""
    module = sys.modules.get("matplotlib.figure")
    if module is None or not issubclass(type(item), module.Artist):
        return None
    figure = item.figure and item.figure.figure  # the second step leads out of a subfigure
    return figure if isinstance(figure, module.Figure) else None


def _figures_in(value: object) -> list[Any]:
    """Only near the top: a large value is data, and should cost nothing here."""
    found = [value]
    for item in found:
        if type(item) is dict:
            item = item.values()
        elif type(item) is np.ndarray and item.dtype == object:
            item = item.flat
        elif type(item) not in (list, tuple):
            continue
        found += itertools.islice(item, _MOST_SEARCHED - len(found))  # type: ignore[call-overload]
    return list(filter(None, map(_figure_of, found)))
