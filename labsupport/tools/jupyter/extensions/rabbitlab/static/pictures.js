// Two things that JupyterLab leaves undone for a picture: it ignores the `alt` in an output's
// metadata, and it prefers a widget whose kernel is gone to the picture that is saved with it.

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

function* pictures(panel) {
  for (const cell of panel.content.widgets) {
    for (let index = 0; index < (cell.model.outputs?.length ?? 0); index++) {
      const output = cell.model.outputs.get(index);
      const alt = output.metadata["image/png"]?.alt;
      if (alt) yield { cell, index, output, alt };
    }
  }
}

function describe(panel) {
  for (const { cell, index, alt } of pictures(panel)) {
    cell.outputArea?.widgets[index]?.node.querySelector(".jp-RenderedImage img")?.setAttribute("alt", alt);
  }
}

// Running the cell again brings the widget back.
function dropSavedWidgets(panel) {
  for (const { cell, index, output } of pictures(panel)) {
    const { [WIDGET_VIEW]: widget, ...data } = output.data;
    if (widget) cell.model.outputs.set(index, { ...output.toJSON(), data });
  }
}

export function join(panel) {
  dropSavedWidgets(panel);
  describe(panel);
  // An output is drawn late, and only when it is scrolled to.
  const observer = new MutationObserver(() => {
    if (!panel.isDisposed && panel.node.querySelector(".jp-RenderedImage img:not([alt])")) describe(panel);
  });
  observer.observe(panel.node, { childList: true, subtree: true });
}
