const pages = import.meta.glob<string>(["../../../README.md", "../../../docs/*.md"], {
  query: "?raw",
  import: "default",
  eager: true,
});

/** Shoal's manual, without its tables and the addresses of its links, which a small model would only learn to imitate. */
export const MANUAL = Object.values(pages)
  .join("\n")
  .replace(/\r/g, "")
  .replace(/^\|.*\n/gm, "")
  .replace(/!?\[([^\]]*)\]\([^)]*\)/g, "$1")
  .replace(/\n{3,}/g, "\n\n");
