import { onPath } from "../../scripts/setup/shell.js";

/** Set-up installs Open MPI where it can, says so where it cannot, and in CI insists on it. */
export const HAS_MPI = Boolean(onPath("mpirun") || process.env.CI);

export const BACKENDS = ["shm", "tcp", ...(HAS_MPI ? ["mpi"] : [])];
