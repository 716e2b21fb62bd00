// Installs and builds what is missing. With --for-tests, that includes a browser, a Vulkan driver and Open MPI.

import { findBrowser } from "./setup/browser.js";
import { build } from "./setup/build.js";
import { findMpi } from "./setup/mpi.js";
import { installPackages } from "./setup/packages.js";
import { announce, reportFailure } from "./setup/shell.js";
import { vulkanEnvironment } from "./setup/vulkan.js";

try {
  // npm runs this itself, once it has installed the packages, to pack Shoal or to install it from git.
  if (!process.argv.includes("--installed")) await installPackages();
  await build();
  if (process.argv.includes("--for-tests")) {
    await findBrowser();
    await vulkanEnvironment();
    if (!(await findMpi())) {
      if (process.env.CI)
        throw new Error("Open MPI is missing, and in CI its tests are required. Install openmpi-bin.");
      announce("Open MPI is missing and cannot be installed, so its transport will not be tested.");
    }
  }
} catch (error) {
  reportFailure(error);
}
