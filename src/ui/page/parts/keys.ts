export const SHORTCUTS = [
  ["j k", "The next or the previous convoy or step"],
  ["a", "Approve"],
  ["r", "Reject"],
  ["t", "Retry"],
  ["s", "Stop"],
  ["g", "Resume"],
  ["/", "Search"],
  ["Esc", "Close the step, or go back to all convoys"],
  ["Ctrl+Enter", "Send an answer"],
  ["?", "This list"],
] as const;

/** The convoy whose card or row was chosen last. It still counts once that has gone from the page. */
let chosen: string | undefined;

export function listenForKeys(): void {
  const choose = ({ target }: Event): void => {
    if (target instanceof Element && !target.closest("dialog"))
      chosen = target.closest<HTMLElement>("[data-mol]")?.dataset.mol ?? chosen;
  };
  addEventListener("focusin", choose);
  addEventListener("pointerdown", choose);
  addEventListener("hashchange", () => {
    chosen = undefined;
  });
  addEventListener("keydown", onKey);
}

/** A key presses the button with that `data-key`. Every action asks before it changes anything. */
function onKey(event: KeyboardEvent): void {
  const { key, ctrlKey, metaKey, altKey } = event;
  const focused = document.activeElement;
  if (ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
  if (focused instanceof HTMLElement && focused.matches("input, textarea, select")) {
    if (key === "Escape") focused.blur();
    return;
  }
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  const control = controlFor(`[data-key="${CSS.escape(key)}"]`, focused);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
}

/** An action's button must belong to what is selected, and be the only one there. */
function controlFor(selector: string, focused: Element | null): HTMLElement | undefined {
  const all = [...document.querySelectorAll<HTMLElement>(selector)];
  const inPanel = all.find((each) => each.closest(".panel"));
  if (inPanel || !all[0]?.ariaKeyShortcuts) return inPanel ?? all[0];
  const card = focused?.closest("[data-mol]");
  const inCard = all.filter((each) => card?.contains(each));
  const mol = card?.getAttribute("data-mol") ?? chosen;
  const ofConvoy = all.filter((each) => !mol || each.closest("[data-mol]")?.getAttribute("data-mol") === mol);
  const fitting = inCard.length > 0 || card?.matches(".need") ? inCard : ofConvoy;
  return new Set(fitting.map(({ dataset }) => dataset.target)).size === 1 ? fitting[0] : undefined;
}

function move(by: number): void {
  const items = [...document.querySelectorAll<HTMLElement>("[data-item]:not(.faded)")];
  const focused = document.activeElement?.closest<HTMLElement>("[data-item]");
  const at = items.findIndex((item) => (focused ? item === focused : item.ariaCurrent === "true"));
  const item = items[Math.max(0, Math.min(items.length - 1, at + by))];
  item?.focus();
  if (item instanceof HTMLAnchorElement && item.dataset.item === "step") location.replace(item.href);
}
