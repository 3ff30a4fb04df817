import type { JSX } from "preact";

export function Tabs(props: {
  label: string;
  names: string[];
  current: string;
  linkFor(name: string): string;
}): JSX.Element {
  return (
    <nav class="tabs" aria-label={props.label}>
      {props.names.map((name) => (
        <a key={name} href={props.linkFor(name)} aria-current={name === props.current ? "page" : undefined}>
          {name[0]?.toUpperCase() + name.slice(1)}
        </a>
      ))}
    </nav>
  );
}
