/** Numbers count by their value, so "9" comes before "10". */
export const compareNames: (a: string, b: string) => number = new Intl.Collator("en", { numeric: true }).compare;
