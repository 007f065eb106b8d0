"""What the plots and the widget share: the optional packages, a check of their arguments, and a figure."""

import importlib
import io
from functools import partial
from typing import TYPE_CHECKING, Any

from langgraph_memory.errors import InvalidInputError, StorageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, SKY, GREEN, ORANGE, RED, PINK, GREY = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#888888"
YELLOW = "#f0e442"


def load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise StorageError(
            "missing_dependency", f'Plots and widgets need the "notebook" extra: pip install {package}.'
        ) from error


def require(value: object, kind: type, origin: str) -> None:
    if not isinstance(value, kind):
        raise InvalidInputError(
            "invalid_argument", f"Pass the {kind.__name__} that {origin} gives; got {type(value).__name__}."
        )


def new_figure(width: float, height: float) -> "Figure":
    """A figure that pyplot does not track, so that it is shown once, needs no closing, and needs no screen."""
    figure: Figure = load("matplotlib.figure").Figure((width, height), layout="constrained")
    # Until pyplot has drawn something, IPython does not know how to show a figure.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def label_prompt_axes(ax: "Axes", top: float | None = None) -> None:
    """Set up axes that show the size of each model call's prompt."""
    ax.set(xlabel="model call", ylabel="tokens in the prompt", ylim=(0, top))
    ax.xaxis.set_major_locator(load("matplotlib.ticker").MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)


def _png(figure: "Figure") -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()
