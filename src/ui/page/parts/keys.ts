export const SHORTCUTS = [
  ["j k", "The next or the previous convoy or step"],
  ["a", "Approve"],
  ["r", "Reject"],
  ["t", "Retry"],
  ["s", "Stop"],
  ["Esc", "Close the step, or go back to all convoys"],
  ["Ctrl+Enter", "Send an answer"],
  ["?", "This list"],
] as const;

/** A key presses the button with that `data-key` nearest to the focus. Every action asks before it changes anything. */
export function onKey(event: KeyboardEvent): void {
  const { key, ctrlKey, metaKey, altKey } = event;
  if (ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
  const focused = document.activeElement;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const scopes = [focused?.closest(".need"), document.querySelector(".panel"), document];
  const button = scopes.map((scope) => scope?.querySelector<HTMLElement>(selector)).find(Boolean);
  if (!button) return;
  event.preventDefault();
  button.click();
}

function move(by: number): void {
  const items = [...document.querySelectorAll<HTMLElement>("[data-item]")];
  const focused = document.activeElement?.closest<HTMLElement>("[data-item]");
  const at = items.findIndex((item) => (focused ? item === focused : item.ariaCurrent === "true"));
  const item = items[Math.max(0, Math.min(items.length - 1, at + by))];
  item?.focus();
  if (item instanceof HTMLAnchorElement && item.dataset.item === "step") location.replace(item.href);
}
