import { exclusively } from "./lock.js";
import { announce, run } from "./shell.js";
import { stamp } from "./stamp.js";

export async function installPackages() {
  const installed = stamp("node_modules/.shoal-stamp", ["package-lock.json"]);
  await exclusively(
    () => !installed.isCurrent(),
    () => {
      announce("Installing packages…");
      const args = ["ci", "--include=dev", "--include=optional", "--ignore-scripts", "--no-audit"];
      run("npm", args, { shell: process.platform === "win32" });
      installed.write();
    },
  );
}
