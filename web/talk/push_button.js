const TAP_MS = 350;

// Holding `button` is one turn, and a short tap keeps the turn on until the next. The caller sets its aria-pressed.
export function pushToTalk(button, start, finish) {
  let pressedAt = 0;
  const isOn = () => button.ariaPressed === "true";
  const press = () => {
    pressedAt = performance.now();
    if (isOn()) finish();
    else start();
  };
  const release = () => {
    if (isOn() && performance.now() - pressedAt > TAP_MS) finish();
  };

  button.onpointerdown = (event) => {
    if (event.button !== 0) return;
    button.setPointerCapture(event.pointerId);
    press();
  };
  button.onpointerup = button.onpointercancel = release;
  button.oncontextmenu = (event) => event.preventDefault();
  button.onkeydown = button.onkeyup = (event) => {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    if (event.type === "keyup") release();
    else if (!event.repeat) press();
  };
  // A screen reader clicks with neither a pointer nor a key.
  button.onclick = ({ detail, pointerType }) => {
    if (detail === 0 && !pointerType) press();
  };
}
