/** A convoy's title, with what tells it from others of its formula. */
export const convoyName = ({
  title,
  formula,
  subject,
}: {
  title: string;
  formula?: string;
  subject?: string;
}): string => (subject && title === formula ? `${title}: ${subject}` : title);
