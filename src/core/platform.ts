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

/** Small texts that outlive a run, and that can be made again if they are lost. */
export interface Cache {
  read(name: string): Promise<string | undefined>;
  write(name: string, text: string): Promise<void>;
}

/** Storage for the length of one run. */
export interface Scratch {
  read(key: string): Promise<ArrayBuffer>;
  write(key: string, values: Float32Array): Promise<void>;
  /** Deletes all of it. */
  close(): Promise<void>;
}

/** All that differs between a browser and Deno. */
export interface Platform {
  runtime: string;
  cache: Cache;
  openScratch(): Promise<Scratch>;
  startWorker(): Worker;
  /** Called once the worker has destroyed its device, or has failed to in time. */
  releaseWorker(worker: Worker): void;
  /** A file of public/. */
  staticFile(path: string): SourceFile;
}
