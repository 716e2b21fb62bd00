import { LitElement } from "lit";

/** Renders without a shadow root, so that the page has one set of style sheets and one tree to search. */
export class ShoalElement extends LitElement {
  protected override createRenderRoot(): HTMLElement {
    return this;
  }

  protected announce<T>(name: string, detail: T): void {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}

export function download(name: string, contents: BlobPart): void {
  const link = Object.assign(document.createElement("a"), {
    download: name,
    href: URL.createObjectURL(new Blob([contents])),
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
