// Autosave does not wait for the last save. On a busy machine two then overlap, and JupyterLab
// takes its own write for someone else's and asks the learner to overwrite or revert.
export function join({ context }) {
  const save = context.save.bind(context);
  let running, next;
  context.save = () => {
    if (!running) return (running = save().finally(() => (running = undefined)));
    return (next ??= running.catch(() => {}).then(() => ((next = undefined), context.save())));
  };
}
