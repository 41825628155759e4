"""Text boxes that redraw a picture."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from labsupport.views.style import Picture

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(frozen=True)
class Playground:
    """The live widget. Where widgets cannot run, as on GitHub, its first picture stands in."""

    widget: Any
    first: Picture

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png, metadata = self.first._repr_png_()
        view = self.widget._repr_mimebundle_(**options)[WIDGET_VIEW]
        bundle = {WIDGET_VIEW: view, "image/png": base64.b64encode(png).decode()}
        return {**bundle, "text/plain": self.first.text}, {"image/png": metadata}


def playground(draw: Callable[..., Picture], **texts: str) -> Playground:
    """A box for each text. Pressing Enter in one calls `draw` with them all."""
    import ipywidgets

    boxes = {
        name: ipywidgets.Text(
            text, description=name, continuous_update=False, layout={"width": "95%"}
        )
        for name, text in texts.items()
    }
    image, complaint = ipywidgets.Image(format="png"), ipywidgets.Label()

    def show(picture: Picture) -> None:
        image.value, image.width = picture.png, picture._repr_png_()[1]["width"]
        image.tooltip, image.layout.display, complaint.value = picture.text, None, ""

    def redraw(_change: object) -> None:
        try:
            show(draw(**{name: box.value for name, box in boxes.items()}))
        except Exception as error:  # ipywidgets would only log it.
            image.layout.display, complaint.value = "none", f"{type(error).__name__}: {error}"

    first = draw(**texts)
    show(first)
    for box in boxes.values():
        box.observe(redraw, "value")
    return Playground(ipywidgets.VBox([*boxes.values(), complaint, image]), first)
