/** A file that the user named or chose. */
export interface SourceFile {
  /** With "/" between folders. Messages quote it. */
  path: string;
  read(): Promise<Uint8Array<ArrayBuffer>>;
}

/** One file, or all the files of a folder. */
export interface Source {
  name: string;
  files: SourceFile[];
}

/** All that differs between a browser and Deno. */
export interface Platform {
  runtime: string;
  startWorker(): Worker;
  /** Called once the worker has destroyed its device, or has failed to in time. */
  releaseWorker(worker: Worker): void;
  /** A file of public/. */
  staticFile(path: string): SourceFile;
}
