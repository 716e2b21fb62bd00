// Installs and builds what is missing. With --for-tests, that includes a browser and a Vulkan driver.

import { findBrowser } from "./setup/browser.js";
import { build } from "./setup/build.js";
import { installPackages } from "./setup/packages.js";
import { reportFailure } from "./setup/shell.js";
import { vulkanEnvironment } from "./setup/vulkan.js";

try {
  await installPackages();
  await build();
  if (process.argv.includes("--for-tests")) {
    await findBrowser();
    await vulkanEnvironment();
  }
} catch (error) {
  reportFailure(error);
}
