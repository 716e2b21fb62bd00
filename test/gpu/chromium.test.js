import { kernelSuite } from "./kernels.js";

kernelSuite("chromium");
