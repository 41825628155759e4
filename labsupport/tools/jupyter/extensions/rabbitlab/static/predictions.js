// Puts choices under each text cell that has `prediction` in its metadata. Once the next cell has
// run, it shows the learner's answer beside the broker's. The answer is kept in the cell's
// metadata, so there is no output to trust and no widget to lose.

const STYLE = `
  .rabbitlab-box { margin: 6px 12px 8px calc(var(--jp-cell-prompt-width) + 20px);
    color: var(--jp-content-font-color1); font: var(--jp-content-font-size1) var(--jp-content-font-family); }
  .rabbitlab-box :is(button, input) { margin: 0 8px 6px 0; padding: 6px 12px; font: inherit; color: inherit;
    text-align: left; background: var(--jp-layout-color1); border: 1px solid var(--jp-border-color0); border-radius: 6px; }
  .rabbitlab-box button:enabled { cursor: pointer; }
  .rabbitlab-box button:disabled:not([aria-pressed="true"]) { opacity: 0.55; }
  .rabbitlab-box button[aria-pressed="true"] { color: white; background: #0072b2; border-color: #0072b2; }
  .rabbitlab-box input[aria-invalid="true"] { outline: 2px solid #d55e00; }
  .rabbitlab-result { padding: 6px 10px; line-height: 1.6; border-left: 5px solid rgb(var(--hue)); background: rgba(var(--hue), 0.14); }
  .rabbitlab-result:empty { display: none; }`;
const HUES = { right: "0,158,115", wrong: "213,94,0", neither: "128,128,128" };

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function wholeNumber(input) {
  const digits = input.value.replace(/[\s,_]/g, "");
  const isWhole = /^\d{1,15}$/.test(digits);
  input.ariaInvalid = Boolean(digits) && !isWhole;
  return isWhole ? Number(digits) : undefined;
}

function outputText(model) {
  const texts = model.outputs.toJSON().map((each) => each.text ?? each.data?.["text/plain"] ?? "");
  return texts.map((text) => [text].flat().join("").replace(/\n+$/, "")).join("\n");
}

// Returns what takes it all off again.
function attach(panel, question, experiment, explanation) {
  const facts = question.model.getMetadata("prediction");
  const mine = () => question.model.getMetadata("my_prediction") ?? {};
  const isRunning = () => experiment.model.executionState === "running";
  const hasFailed = () => experiment.model.outputs.toJSON().some((each) => each.output_type === "error");
  const hasRun = () => experiment.model.executionCount !== null && !isRunning() && !hasFailed();
  const isAsLesson = () => new RegExp(facts.evidence, "m").test(outputText(experiment.model));
  const isLocked = () => mine().settled || isRunning() || hasRun();

  const controls = facts.choices
    ? facts.choices.map((choice) => element("button", { textContent: choice, onclick: () => say(choice) }))
    // Not type="number", which the mouse wheel would change as the learner scrolls on.
    : [element("input", { inputMode: "numeric", placeholder: "Your number", ariaLabel: "Your prediction",
        value: mine().said ?? "", oninput: ({ target }) => say(wholeNumber(target)) })];
  const choices = element("div", { className: "rabbitlab-box rabbitlab-choices" });
  const result = element("div", { className: "rabbitlab-box rabbitlab-result", role: "status" });
  choices.append(...controls);
  let isAttached = true;
  question.ready.then(() => isAttached && question.node.append(choices));
  experiment.ready.then(() => isAttached && experiment.node.append(result));

  function say(said) {
    if (!isLocked()) question.model.setMetadata("my_prediction", said === undefined ? {} : { said });
    show();
  }

  // An answer is scored once, by the first run that shows what the lesson's own run shows.
  function settle() {
    const { said, settled } = mine();
    const kernel = panel.sessionContext.session?.kernel;
    if (settled || !kernel || !hasRun() || !isAsLesson()) return;
    if (said === undefined) {
      // So that clearing the output allows no late answer. An author's notebook is left alone.
      if (panel.model.getMetadata("rabbitlab")?.copy_of) question.model.setMetadata("my_prediction", { settled: true });
      return;
    }
    question.model.setMetadata("my_prediction", { said, settled: true });
    const call = JSON.stringify(JSON.stringify([facts.id, said, said === facts.answer]));
    const code = `__import__("labsupport.learning.predictions").learning.predictions.note(*__import__("json").loads(${call}))`;
    kernel.requestExecute({ code, silent: true, store_history: false, stop_on_error: false });
  }

  function describe() {
    const { said, settled } = mine();
    if (!settled && !hasRun()) return ["neither"];
    if (!settled && !isAsLesson()) return ["neither", "This run differs from the lesson's own, so it settles no prediction."];
    const broker = `The broker: ${facts.answer}`;
    if (said === undefined) return ["neither", "○ You made no prediction.", broker];
    return said === facts.answer ? ["right", `✔ You said: ${said}`, broker] : ["wrong", `✘ You said: ${said}`, broker];
  }

  function openExplanation() {
    const folded = explanation?.node.querySelector("details:not([data-opened])");
    if (folded && (mine().settled || hasRun())) Object.assign(folded, { open: true }).dataset.opened = "";
  }

  function show() {
    for (const control of controls) {
      control.disabled = Boolean(isLocked());
      if (facts.choices) control.ariaPressed = control.textContent === mine().said;
    }
    const [kind, ...lines] = describe();
    result.style.setProperty("--hue", HUES[kind]);
    result.replaceChildren(...lines.map((line) => element("div", { textContent: line })));
    openExplanation();
  }

  // After the turn, by which a finished cell has both its count and its state.
  const onChange = () => setTimeout(() => {
    if (isAttached && !question.isDisposed && !experiment.isDisposed) { settle(); show(); }
  });
  const changed = experiment.model.sharedModel.changed;
  changed.connect(onChange);
  onChange();
  // Text is drawn late, and only when it is scrolled to.
  const observer = new MutationObserver(() => question.isDisposed || experiment.isDisposed || openExplanation());
  if (explanation) observer.observe(explanation.node, { childList: true, subtree: true });
  show();
  return () => {
    isAttached = false;
    changed.disconnect(onChange);
    observer.disconnect();
    choices.remove();
    result.remove();
  };
}

// JupyterLab makes a new cell of one that is moved or restored, so any such change starts afresh.
function attachAll(panel) {
  const cells = panel.content.widgets;
  const isQuestion = (cell) => cell.model.getMetadata("prediction");
  return cells.flatMap((cell, index) => {
    if (!isQuestion(cell)) return [];
    const next = cells.findIndex((each, place) => place > index && isQuestion(each));
    const own = cells.slice(index + 1, next < 0 ? undefined : next);
    const tagged = (tag) => own.find((each) => each.model.getMetadata("tags")?.includes(tag));
    const experiment = tagged("experiment");
    return experiment?.model.type === "code" ? [attach(panel, cell, experiment, tagged("explanation"))] : [];
  });
}

document.head.append(element("style", { textContent: STYLE }));

export function join(panel) {
  let attached = attachAll(panel);
  panel.model.cells.changed.connect(() => setTimeout(() => {
    attached.forEach((detach) => detach());
    attached = panel.isDisposed ? [] : attachAll(panel);
  }));
}
