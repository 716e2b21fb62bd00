import { InputError } from "../core/errors.ts";

/** Held until the file is closed, or the process ends in whatever way. */
export function lockOrRefuse(file: Deno.FsFile, folder: string): Deno.FsFile {
  let free = true;
  try {
    free = file.tryLockSync(true);
  } catch {
    // Some network file systems have no locks. Each checkpoint is still written whole.
  }
  if (free) return file;
  file.close();
  throw new InputError(`Another process is running in ${folder}. Wait for it to end, or choose another folder.`);
}
