import { exclusively } from "./lock.js";
import { announce, canInstallSystemPackages, installSystemPackages, onPath } from "./shell.js";

/** Installs Open MPI where it can. Returns whether there is one. */
export async function findMpi() {
  await exclusively(
    () => !onPath("mpirun") && canInstallSystemPackages(),
    () => {
      try {
        installSystemPackages("openmpi-bin");
      } catch (error) {
        announce(error.message);
      }
    },
  );
  return onPath("mpirun") !== undefined;
}
