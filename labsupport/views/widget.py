"""Text boxes that redraw a picture."""

import base64
import html
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from labsupport.interrupts import uninterrupted
from labsupport.views.style import Picture

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(frozen=True)
class Playground:
    """The live widget. On GitHub, or in a notebook opened again, its first picture stands in."""

    widget: Any
    first: Picture

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png, metadata = self.first._repr_png_()
        view = self.widget._repr_mimebundle_(**options)[WIDGET_VIEW]
        bundle = {WIDGET_VIEW: view, "image/png": base64.b64encode(png).decode()}
        return {**bundle, "text/plain": self.first.text}, {"image/png": metadata}


def playground(draw: Callable[..., Picture], **texts: str) -> Playground:
    """A box for each text. Pressing Enter in one calls `draw` with them all."""
    with uninterrupted():
        import ipywidgets

    boxes = {
        name: ipywidgets.Text(
            text, description=name, continuous_update=False, layout={"width": "95%"}
        )
        for name, text in texts.items()
    }
    first = draw(**texts)
    result = ipywidgets.HTML(_as_html(first))

    def redraw(_change: object) -> None:
        try:
            result.value = _as_html(draw(**{name: box.value for name, box in boxes.items()}))
        except Exception as error:  # ipywidgets would only log it.
            result.value = html.escape(f"{type(error).__name__}: {error}")

    for box in boxes.values():
        box.observe(redraw, "value")
    return Playground(ipywidgets.VBox([*boxes.values(), result]), first)


def _as_html(picture: Picture) -> str:
    source = f"data:image/png;base64,{base64.b64encode(picture.png).decode()}"
    size = f'width="{picture.width}" style="max-width: 100%"'
    return f'<img src="{source}" {size} alt="{html.escape(picture.text)}">'
