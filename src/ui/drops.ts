import type { SourceFile } from "../core/platform.ts";
import { droppedFiles } from "../platform/browser-files.ts";

/** Takes files that are dropped anywhere. Left alone, a browser would leave the page to show them. */
export function acceptDrops(open: (files: Promise<SourceFile[]>) => void): void {
  const onFiles = (name: "dragover" | "dragleave" | "drop", action?: (transfer: DataTransfer) => void): void =>
    addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.documentElement.toggleAttribute("data-dragging", name === "dragover");
      action?.(event.dataTransfer);
    });
  onFiles("dragover");
  onFiles("dragleave");
  onFiles("drop", (transfer) => open(droppedFiles(transfer)));
}
