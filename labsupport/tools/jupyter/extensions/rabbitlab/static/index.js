// Hands each notebook that JupyterLab opens to the modules beside this file.
(() => {
  const here = document.currentScript.src;
  const seen = new WeakSet();

  async function activate(app) {
    const names = ["saving.js", "pictures.js", "predictions.js"];
    // JupyterLab tells the browser to keep an extension's files for ever.
    const modules = await Promise.all(names.map((name) => import(new URL(`${name}?${Date.now()}`, here))));
    const watchNotebooks = () => {
      for (const panel of app.shell.widgets("main")) {
        if (seen.has(panel) || !panel.sessionContext || !panel.content?.widgets) continue;
        seen.add(panel);
        panel.context.ready.then(() => modules.forEach((each) => each.join(panel)));
      }
    };
    app.shell.currentChanged.connect(watchNotebooks);
    app.restored.then(watchNotebooks);
  }

  // The interface that JupyterLab expects of a prebuilt extension.
  const plugin = { id: "rabbitlab:lessons", autoStart: true, activate };
  window._JUPYTERLAB = { ...window._JUPYTERLAB, rabbitlab: { init() {}, get: async () => () => plugin } };
})();
